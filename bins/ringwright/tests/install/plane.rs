//! A real API server on loopback, and operators that run against it as their ServiceAccount.

use std::{
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    path::PathBuf,
    process::{Child, Command, Stdio},
    sync::mpsc::{Receiver, channel},
    time::Duration,
};

use anyhow::{Context, Result};
use ringwright_lab::rig::ControlPlane;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{output, ringwright};

/// Only there so that a test which would hang fails.
const PATIENCE: Duration = Duration::from_secs(180);

pub struct Plane {
    servers: ControlPlane,
    dir: TempDir,
}

impl Plane {
    /// It has the namespace `ops`, for the operator.
    pub async fn start() -> Result<Self> {
        let dir = tempfile::tempdir()?;
        let plane = Self { servers: ControlPlane::start(dir.path()).await?, dir };
        plane.kubectl("create namespace ops").map(|_| plane)
    }

    fn as_administrator(&self, mut command: Command) -> Result<String> {
        output(without_proxy(&mut command).env("KUBECONFIG", self.servers.kubeconfig()).env("HOME", self.dir.path()))
    }

    pub fn kubectl(&self, args: &str) -> Result<String> {
        let mut command = Command::new(ringwright_lab::kubernetes()?.join("kubectl"));
        command.args(args.split_whitespace());
        self.as_administrator(command)
    }

    pub fn helm(&self, args: &str) -> Result<String> {
        self.as_administrator(crate::helm(args)?)
    }

    /// Applies what `ringwright manifests` prints.
    pub fn apply(&self, flags: &str) -> Result<String> {
        let file = self.dir.path().join("manifests.yaml");
        fs::write(&file, output(&mut ringwright(&format!("manifests --operator-namespace ops {flags}")))?)?;
        self.kubectl(&format!("apply --filename {}", file.display()))
    }

    fn operators_kubeconfig(&self) -> Result<PathBuf> {
        let file = self.dir.path().join("operator.kubeconfig");
        if !file.exists() {
            let mut config: Value = serde_json::from_slice(&fs::read(self.servers.kubeconfig())?)?;
            config["users"][0]["user"] = json!({"token": self.kubectl("create token ringwright -n ops")?.trim()});
            config["contexts"][0]["context"]["namespace"] = json!("ops");
            fs::write(&file, config.to_string())?;
        }
        Ok(file)
    }

    pub fn operator(&self, identity: &str, flags: &str) -> Result<Operator> {
        let mut command =
            ringwright(&format!("run --lease ringwright --identity {identity} --listen 127.0.0.1:0 --log-format json"));
        command.args(flags.split_whitespace()).env("KUBECONFIG", self.operators_kubeconfig()?);
        let mut child = without_proxy(&mut command).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        let (stdout, (sender, lines)) = (child.stdout.take().context("it is piped")?, channel());
        std::thread::spawn(move || {
            BufReader::new(stdout).lines().map_while(Result::ok).try_for_each(|line| sender.send(line))
        });
        let mut operator = Operator { child, lines, said: String::new(), address: String::new() };
        operator.address = operator.says("listening")?["address"].as_str().context("it names no address")?.to_owned();
        Ok(operator)
    }
}

fn without_proxy(command: &mut Command) -> &mut Command {
    command.env_remove("HTTPS_PROXY").env_remove("https_proxy")
}

/// It is killed when this is dropped.
pub struct Operator {
    child: Child,
    lines: Receiver<String>,
    /// The lines that have been read.
    pub said: String,
    address: String,
}

impl Operator {
    /// The next log line whose message has `sign`. Every line on the way has to be JSON.
    pub fn says(&mut self, sign: &str) -> Result<Value> {
        loop {
            let line = self.lines.recv_timeout(PATIENCE).with_context(|| format!("no `{sign}` in:\n{}", self.said))?;
            self.said += &format!("{line}\n");
            let entry: Value = serde_json::from_str(&line).context(line)?;
            if entry["message"].as_str().is_some_and(|message| message.contains(sign)) {
                return Ok(entry);
            }
        }
    }

    /// The status code and the body.
    pub fn get(&self, path: &str) -> Result<(u16, String)> {
        let (mut stream, mut reply) = (TcpStream::connect(&self.address)?, String::new());
        stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes())?;
        stream.read_to_string(&mut reply)?;
        let (head, body) = reply.split_once("\r\n\r\n").context("this is not HTTP")?;
        Ok((head.split(' ').nth(1).unwrap_or_default().parse()?, body.to_owned()))
    }

    pub fn terminate(&self) -> Result<()> {
        Ok(rustix::process::kill_process(rustix::process::Pid::from_child(&self.child), rustix::process::Signal::TERM)?)
    }

    pub fn exit_code(&mut self) -> Result<Option<i32>> {
        Ok(self.child.wait()?.code())
    }
}

impl Drop for Operator {
    fn drop(&mut self) {
        // Either fails only if it is gone already.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
