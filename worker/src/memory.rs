//! How much memory this process may take.

use std::fs;
use std::path::Path;

use culvert_plan::Plan;
use culvert_plan::memory::{Budget, MIB};

use crate::fault::Fault;

const WITHOUT_A_LIMIT: usize = 1024 * MIB;
/// How cgroup v1 says that there is no limit is a number larger than this.
const LARGEST_LIMIT: usize = 1 << 60;

/// `limit` stands in for the container's.
pub fn budget(plan: &Plan, limit: Option<usize>) -> Result<Budget, Fault> {
    let limit = limit.or_else(container_limit).unwrap_or(WITHOUT_A_LIMIT);
    tracing::info!(mebibytes = limit / MIB, "sharing out the memory limit");
    tame_allocator(limit);
    Budget::new(plan, limit).map_err(|problem| Fault::lasting("MemoryTooSmall", problem))
}

/// Left alone, glibc gives each thread an arena and keeps large freed blocks in them, which has
/// nearly doubled a worker's memory. It must be told before the threads start.
#[allow(unsafe_code)]
fn tame_allocator(limit: usize) {
    let shares = (limit / (128 * MIB)).clamp(1, 16);
    let settings = [
        (libc::M_ARENA_MAX, 2 * shares),
        // librdkafka frees each record in another thread, so fast bins only put off the merging of blocks.
        (libc::M_MXFAST, 0),
        (libc::M_MMAP_THRESHOLD, shares * MIB),
        (libc::M_TRIM_THRESHOLD, 2 * shares * MIB),
    ];
    for (setting, value) in settings {
        // SAFETY: it takes two integers, and only changes how later allocations are made.
        unsafe { libc::mallopt(setting, value as i32) };
    }
}

/// The lowest limit of the process's cgroup and of those above it.
fn container_limit() -> Option<usize> {
    let groups = fs::read_to_string("/proc/self/cgroup").ok()?;
    let files = groups.lines().filter_map(|line| match line.split_once(':')?.1.split_once(":/")? {
        ("", path) => Some((Path::new("/sys/fs/cgroup").join(path), "memory.max")),
        ("memory", path) => Some((Path::new("/sys/fs/cgroup/memory").join(path), "memory.limit_in_bytes")),
        _ => None,
    });
    let read = |folder: &Path, name| fs::read_to_string(folder.join(name)).ok()?.trim().parse().ok();
    let limits = files.filter_map(|(folder, name)| folder.ancestors().filter_map(|it| read(it, name)).min());
    limits.min().filter(|limit| *limit < LARGEST_LIMIT)
}
