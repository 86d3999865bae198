//! What this process can count on from its machine.

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

use rustix::process::{Resource, getrlimit};

use crate::launcher::local_ranks;

/// This rank's share of the processors.
pub(crate) fn cores() -> usize {
    (std::thread::available_parallelism().map_or(1, usize::from) / local_ranks() as usize).max(1)
}

/// This rank's share of [`total_bytes`].
///
/// The default cache follows from it, and the order from that, so this way of counting the ranks is frozen.
#[cfg(feature = "cpu")]
pub(crate) fn share_bytes() -> u64 {
    let count = |name| std::env::var(name).ok()?.parse::<u64>().ok().filter(|&ranks| ranks > 0);
    let names = ["LOCAL_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE", "SLURM_NTASKS_PER_NODE"];
    total_bytes() / names.into_iter().find_map(count).unwrap_or(1)
}

/// The machine's memory, or the container's limit if that is less.
pub(crate) fn total_bytes() -> u64 {
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    // /proc comes first, since a container may show its own size there.
    let physical = meminfo("MemTotal:").or_else(physical_bytes).unwrap_or(8 << 30);
    cgroup_limit(Path::new("/sys/fs/cgroup"), &groups).map_or(physical, |limit| limit.min(physical))
}

/// The machine's memory, as the C library gives it.
#[allow(unsafe_code)]
fn physical_bytes() -> Option<u64> {
    // SAFETY: `sysconf` has no preconditions.
    let [pages, page_bytes] = [libc::_SC_PHYS_PAGES, libc::_SC_PAGESIZE].map(|name| unsafe { libc::sysconf(name) });
    u64::try_from(pages).ok()?.checked_mul(page_bytes.try_into().ok()?).filter(|&bytes| bytes > 0)
}

/// The memory that no process uses, or 0 if the system does not say.
pub(crate) fn available_bytes() -> u64 {
    meminfo("MemAvailable:").unwrap_or(0)
}

/// The memory that the page cache could have: what no process uses, within the container's limit.
pub(crate) fn usable_bytes() -> u64 {
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let held = || proc_bytes("/proc/self/status", "RssAnon:").unwrap_or(0);
    let contained = cgroup_limit(Path::new("/sys/fs/cgroup"), &groups).map(|limit| limit.saturating_sub(held()));
    meminfo("MemAvailable:").unwrap_or_else(total_bytes).min(contained.unwrap_or(u64::MAX))
}

/// What a limit on this process's memory allows, and how much of that is left.
#[derive(Clone, Copy)]
pub(crate) struct Allowance {
    pub total_bytes: u64,
    pub left_bytes: u64,
}

/// The tighter of `ulimit -v` and `ulimit -d`, if one is set and /proc shows the use. This allocates nothing.
pub(crate) fn allowance() -> Option<Allowance> {
    let of = |(resource, field)| {
        let (total_bytes, mut text) = (getrlimit(resource).current?, [0; 160]);
        let length = File::open("/proc/self/statm").ok()?.read(&mut text).ok()?;
        let pages: u64 = str::from_utf8(&text[..length]).ok()?.split(' ').nth(field)?.parse().ok()?;
        let used_bytes = pages * rustix::param::page_size() as u64;
        Some(Allowance { total_bytes, left_bytes: total_bytes.saturating_sub(used_bytes) })
    };
    [(Resource::As, 0), (Resource::Data, 5)].into_iter().filter_map(of).min_by_key(|it| it.left_bytes)
}

fn meminfo(label: &str) -> Option<u64> {
    proc_bytes("/proc/meminfo", label)
}

fn proc_bytes(path: &str, label: &str) -> Option<u64> {
    let text = fs::read_to_string(path).ok()?;
    let kibibytes = text.lines().find_map(|line| line.strip_prefix(label))?.trim().strip_suffix(" kB")?;
    Some(kibibytes.parse::<u64>().ok()? * 1024)
}

/// The tightest memory limit on the control groups in `groups`, or on any above them.
fn cgroup_limit(root: &Path, groups: &str) -> Option<u64> {
    let limits = groups.lines().filter_map(|line| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        let (folder, file) = match controllers {
            "" => (root.to_owned(), "memory.max"),
            _ if controllers.split(',').any(|name| name == "memory") => (root.join("memory"), "memory.limit_in_bytes"),
            _ => return None,
        };
        let limit = |group: &Path| fs::read_to_string(folder.join(group).join(file)).ok()?.trim().parse().ok();
        Path::new(group.trim_start_matches('/')).ancestors().filter_map(limit).min()
    });
    limits.min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[cfg(target_os = "linux")]
    fn the_size_is_known_without_proc() {
        let system = rustix::system::sysinfo();
        assert_eq!(physical_bytes(), Some(system.totalram * u64::from(system.mem_unit)));
    }

    #[test]
    fn the_tightest_container_limit_counts() {
        let root = tempfile::tempdir().unwrap();
        let write = |path: &str, text: &str| {
            fs::create_dir_all(root.path().join(path).parent().unwrap()).unwrap();
            fs::write(root.path().join(path), text).unwrap();
        };
        write("job/memory.max", "5000\n");
        write("job/step/memory.max", "max\n");
        write("memory/memory.limit_in_bytes", "7000\n");
        assert_eq!(cgroup_limit(root.path(), "0::/job/step\n"), Some(5000));
        assert_eq!(cgroup_limit(root.path(), "4:memory:/docker/abc\n3:cpu:/\n"), Some(7000));
        assert_eq!(cgroup_limit(root.path(), "0::/\n"), None);
    }
}
