//! Results to stdout; progress, warnings and errors to stderr.

use std::fmt::Display;
use std::io::{self, ErrorKind, IsTerminal, Write};
use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use bunchline::Progress;
use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;

use crate::Result;

/// The bars on screen, which a note must not be drawn over.
#[allow(clippy::disallowed_types, reason = "the command never forks")]
static BARS: std::sync::LazyLock<MultiProgress> = std::sync::LazyLock::new(MultiProgress::new);

/// Prints a result and a newline. A reader that has left, as `head` does, is no error.
pub fn print(text: impl Display) -> Result {
    match writeln!(io::stdout(), "{text}") {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(format!("cannot write to stdout: {error}").into()),
        _ => Ok(()),
    }
}

/// Prints one line of JSON in printable ASCII, since JSON alone lets some of a terminal's control codes through.
pub fn print_json(value: &impl Serialize) -> Result {
    let escape = |unit: u16| match u8::try_from(unit) {
        Ok(byte @ b' '..=b'~') => char::from(byte).to_string(),
        _ => format!("\\u{unit:04x}"),
    };
    print(serde_json::to_string(value)?.encode_utf16().map(escape).collect::<String>())
}

/// Prints a line to stderr. If that fails there is nowhere left to say so.
pub fn note(text: impl Display) {
    let _ = BARS.suspend(|| writeln!(io::stderr(), "{text}"));
}

/// A bar that is drawn only on a terminal, and wiped when it is dropped.
pub fn progress(steps: u64, unit: &'static str) -> ProgressBar {
    if !io::stderr().is_terminal() {
        return ProgressBar::hidden();
    }
    let style = ProgressStyle::with_template("{wide_bar} {human_pos}/{human_len} {msg}, {eta} left");
    let bar = BARS.add(ProgressBar::new(steps));
    bar.with_style(style.expect("the template is valid")).with_finish(ProgressFinish::AndClear).with_message(unit)
}

/// Runs calls of the library, with a bar for their progress once they have taken two seconds.
pub fn watched<T>(work: impl FnOnce() -> T) -> T {
    const PATIENCE: Duration = Duration::from_secs(2);
    const STEPS: f64 = 1e6;

    if !io::stderr().is_terminal() {
        return work();
    }
    let style = ProgressStyle::with_template("{msg} {wide_bar} {percent}%, {eta} left").expect("the template is valid");
    let (start, mut shown) = (Instant::now(), None);
    let show = |Progress { task, share, .. }| {
        if start.elapsed() >= PATIENCE {
            let (bar, last_task) =
                shown.get_or_insert_with(|| (progress(STEPS as u64, "").with_style(style.clone()), ""));
            bar.set_position((share * STEPS) as u64);
            if std::mem::replace(last_task, task) != task {
                bar.reset_eta();
                bar.set_message(task);
            }
        }
        ControlFlow::Continue(())
    };
    bunchline::watch(show, work)
}

/// Sends the library's warnings to stderr.
pub fn show_warnings() {
    struct Warnings;

    impl log::Log for Warnings {
        fn enabled(&self, metadata: &log::Metadata) -> bool {
            metadata.level() <= log::Level::Warn
        }

        fn log(&self, record: &log::Record) {
            note(format_args!("warning: {}", record.args()));
        }

        fn flush(&self) {}
    }

    if log::set_logger(&Warnings).is_ok() {
        log::set_max_level(log::LevelFilter::Warn);
    }
}
