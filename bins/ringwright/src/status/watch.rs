//! `status --watch`: redraws a terminal in place, and gives any other reader each change.

use std::{
    io::{ErrorKind, Write},
    time::Duration,
};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use kube::Client;

use super::{Args, read, sheet::Sheet};
use crate::{
    change::Output,
    exit::{Outcome, Stop, describe},
    inert,
};

const PAUSE: Duration = Duration::from_secs(2);

pub async fn run(client: &Client, args: &Args, first: &[Sheet]) -> Result<Outcome, Stop> {
    // The bar is all message. It knows how to redraw lines that wrap, on any system's console.
    let style = ProgressStyle::with_template("{msg}").map_err(|error| Stop::Unknown(error.into()))?;
    let screen = ProgressBar::with_draw_target(None, ProgressDrawTarget::stdout()).with_style(style);
    let redraws = args.output == Output::Table && !screen.is_hidden();
    let gap = if args.output == Output::Table { "\n" } else { "" };

    let (mut text, mut printed) = (args.render(first), String::new());
    let (mut trouble, mut reported) = (None::<String>, None);
    loop {
        if redraws {
            screen.set_message(format!("{}{text}", trouble.iter().map(|it| it.clone() + "\n\n").collect::<String>()));
        } else {
            trouble.iter().filter(|_| trouble != reported).for_each(|it| eprintln!("{it}"));
            reported.clone_from(&trouble);
            if text != printed {
                match writeln!(std::io::stdout(), "{text}{gap}") {
                    Ok(()) => printed.clone_from(&text),
                    Err(error) if error.kind() == ErrorKind::BrokenPipe => return Ok(Outcome::Fine),
                    Err(error) => return Err(Stop::Unknown(error.into())),
                }
            }
        }
        tokio::time::sleep(PAUSE).await;
        match read::sheets(client, args).await {
            Ok(sheets) => (text, trouble) = (args.render(&sheets), None),
            // A join can outlast a restart of the API server, or a laptop's sleep.
            Err(Stop::Unknown(error)) => {
                trouble = Some(inert::line(&format!("Out of date, and trying again: {}", describe(&error))));
            }
            Err(gone) => return Err(gone),
        }
    }
}
