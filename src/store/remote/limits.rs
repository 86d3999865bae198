//! How long a server may take, and how often it is asked again.
//!
//! object_store's own retries are off. They miss a listing that is cut off, and a body that has no ETag, and they report
//! an object that is replaced in the midst of a body as a broken connection.

use std::io::ErrorKind;
use std::time::Duration;

use super::fault::Fault;
use crate::error::quoted;

const LONGEST_DELAY: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Limits {
    pub max_retries: u32,
    /// The wait before the first retry. Each later one is twice as long.
    pub retry_delay: Duration,
    /// For an answer to start, and then for each next part of it.
    pub timeout: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self { max_retries: 8, retry_delay: Duration::from_millis(200), timeout: Duration::from_secs(30) }
    }
}

impl Limits {
    /// Takes the option if it is one of these.
    pub fn set(&mut self, name: &str, value: &str) -> Result<bool, Fault> {
        let wrong = |form| Fault::invalid(format!("the storage option {name} is {form}, not {}", quoted(value)));
        let time = || {
            let seconds = value.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
            let time = seconds.or_else(|| humantime::parse_duration(value).ok());
            let is_sound = |time: &Duration| !time.is_zero() && time.as_secs() <= 86_400;
            time.filter(is_sound).ok_or_else(|| wrong("a time of up to a day, such as 30s or 200ms"))
        };
        match name {
            "max_retries" => self.max_retries = value.parse().map_err(|_| wrong("a whole number"))?,
            "retry_delay" => self.retry_delay = time()?,
            "timeout" => self.timeout = time()?,
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// Fails if `step` takes longer than the timeout.
    pub async fn timed<T>(self, step: impl Future<Output = T>) -> Result<T, Fault> {
        let stalled =
            |_| Fault::passing(ErrorKind::TimedOut, format!("the server sent nothing for {:?}", self.timeout));
        tokio::time::timeout(self.timeout, step).await.map_err(stalled)
    }

    pub async fn retrying<T, F: Future<Output = Result<T, Fault>>>(self, attempt: impl Fn() -> F) -> Result<T, Fault> {
        let (mut delay, mut retries) = (self.retry_delay, 0);
        loop {
            match attempt().await {
                Err(fault) if fault.may_pass && retries < self.max_retries => retries += 1,
                Err(fault) if fault.may_pass => {
                    let text = format!("{fault}; gave up after {retries} retries (max_retries in storage_options)");
                    return Err(Fault { text, ..fault });
                }
                outcome => return outcome,
            }
            // Ranks that were turned away together should not come back together.
            let chance = rand::TryRng::try_next_u32(&mut rand::rngs::SysRng).unwrap_or(0);
            tokio::time::sleep(delay.mul_f64(1.0 - f64::from(chance) / f64::from(u32::MAX) / 2.0)).await;
            delay = (2 * delay).min(LONGEST_DELAY.max(self.retry_delay));
        }
    }
}
