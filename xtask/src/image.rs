//! The operator's image, built with no daemon.

use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};

use crate::build::{Binaries, Profile};

struct Options {
    tag: String,
    profile: Profile,
    unpacked: bool,
}

fn parse(words: &[&str]) -> Result<Options> {
    let tag = concat!("ringwright:", env!("CARGO_PKG_VERSION")).to_owned();
    let mut options = Options { tag, profile: Profile::Release, unpacked: false };
    let mut words = words.iter();
    while let Some(word) = words.next() {
        match *word {
            "--tag" => options.tag = (*words.next().context("--tag needs a value")?).to_owned(),
            "--dev" => options.profile = Profile::Dev,
            "--unpacked" => options.unpacked = true,
            other => bail!("unknown option `{other}`; there are --tag NAME:TAG, --dev and --unpacked"),
        }
    }
    let tag = &options.tag;
    let is_plain = tag.chars().all(|c| c.is_ascii_alphanumeric() || "._-/:".contains(c));
    let last = tag.rsplit('/').next().and_then(|last| last.split_once(':'));
    ensure!(
        is_plain && last.is_some_and(|(name, tag)| !name.is_empty() && !tag.is_empty()),
        "--tag takes a name and a tag, such as registry.example.com/ringwright:1, not `{tag}`"
    );
    Ok(options)
}

/// Prints the path of what it made.
pub fn run(words: &[&str]) -> Result<()> {
    let options = parse(words)?;
    ensure!(
        env::consts::OS == "linux",
        "this packs binaries of this machine, which is not Linux; build bins/ringwright/deploy/Containerfile instead"
    );
    let binaries = Binaries::build_in(options.profile)?;
    let dir = binaries.target().join("image");
    let layer = ringwright_image::operator(&dir, &binaries.operator(), &binaries.launcher(), &dir.join("agents"))?;
    let made = dir.join(if options.unpacked { "root" } else { "ringwright.tar" });
    if options.unpacked {
        layer.move_to(&made)?;
    } else {
        fs::rename(layer.pack(&options.tag, &ringwright_image::operator_config())?, &made)?;
    }
    println!("{}", made.display());
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::parse;

    #[test]
    fn a_tag_is_told_from_a_registrys_port() {
        assert!(parse(&["--tag", "registry.example.com:5000/ringwright:1"]).is_ok());
        for tag in ["registry.example.com:5000/ringwright", "ringwright:", "ring wright:1"] {
            assert!(parse(&["--tag", tag]).is_err_and(|error| error.to_string().contains(tag)), "{tag}");
        }
    }
}
