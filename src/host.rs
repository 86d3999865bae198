//! What this process can count on from its machine.

use std::fs;
use std::path::Path;

/// The ranks that share this machine, as torchrun, Open MPI or Slurm report them.
fn local_ranks() -> u64 {
    let count = |name| std::env::var(name).ok()?.parse().ok().filter(|&ranks| ranks > 0);
    ["LOCAL_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE", "SLURM_NTASKS_PER_NODE"].into_iter().find_map(count).unwrap_or(1)
}

/// This rank's share of the processors.
pub(crate) fn cores() -> usize {
    (std::thread::available_parallelism().map_or(1, usize::from) / local_ranks() as usize).max(1)
}

/// This rank's share of [`total_bytes`].
#[cfg(feature = "cpu")]
pub(crate) fn share_bytes() -> u64 {
    total_bytes() / local_ranks()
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

/// The error for host memory that could not be had.
pub(crate) fn out_of_memory(bytes: usize, purpose: &str) -> crate::Error {
    let total_bytes = total_bytes();
    let free_bytes = meminfo("MemAvailable:").unwrap_or(0).min(total_bytes);
    crate::Error::OutOfMemory {
        device: "cpu".into(),
        purpose: purpose.into(),
        bytes: bytes as u64,
        free_bytes,
        total_bytes,
    }
}

fn meminfo(label: &str) -> Option<u64> {
    let text = fs::read_to_string("/proc/meminfo").ok()?;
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
