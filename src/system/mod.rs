//! The machine: its clocks, its vector instructions, and the few Linux calls that the standard library lacks.
#![allow(unsafe_code)]

mod bits;
mod clock;

use std::ffi::{CStr, CString};
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::sync::LazyLock;
use std::time::Duration;

use fearless_simd::{dispatch, prelude::*};

pub use bits::{deposit_bits, extract_bits};
pub use clock::Clock;

/// The widest vector instructions that this processor has.
pub static SIMD: LazyLock<fearless_simd::Level> = LazyLock::new(fearless_simd::Level::new);

/// Whether a vector holds 64 bytes. Only those have instructions to pack and expand their lanes.
pub fn has_wide_vectors() -> bool {
    fn bytes<S: Simd>(_: S) -> usize {
        S::u8s::LEN
    }
    dispatch!(*SIMD, simd => bytes(simd)) == 64
}

/// The widest level and the narrower ones, so that a kernel is tested at each width.
#[cfg(test)]
pub fn simd_levels() -> Vec<fearless_simd::Level> {
    let mut levels = vec![*SIMD, fearless_simd::Level::baseline()];
    #[cfg(target_arch = "x86_64")]
    levels.extend(SIMD.as_avx2().map(fearless_simd::Level::Avx2));
    levels
}

/// Whether the other end has closed a socket, even if data from it is still unread.
pub fn has_hung_up(socket: RawFd) -> bool {
    let mut query = libc::pollfd {
        fd: socket,
        events: libc::POLLRDHUP,
        revents: 0,
    };
    // SAFETY: `query` is one valid `pollfd`. Any number is a harmless descriptor to ask about.
    unsafe { libc::poll(&raw mut query, 1, 0) > 0 }
}

/// Sets disk space aside for a range of a file, without changing the file's length.
pub fn preallocate(file: &File, offset: u64, len: u64) -> io::Result<()> {
    let offset = offset.cast_signed();
    let len = len.cast_signed();
    // SAFETY: the descriptor is open, and the call takes no pointers.
    match unsafe { libc::fallocate(file.as_raw_fd(), libc::FALLOC_FL_KEEP_SIZE, offset, len) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// Goes on in a new process and session, in the same directory and without standard streams. No
/// thread may have started yet.
pub fn leave_terminal() -> io::Result<()> {
    // SAFETY: the call takes no pointers, and with one thread no lock is held across its fork.
    match unsafe { libc::daemon(1, 0) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// Makes the kernel more or less willing to end the process when memory runs out, by a score and
/// whether that is relative. It then counts from the score before any was set, which `None` restores.
pub fn set_oom_score(wanted: Option<(i64, bool)>) -> io::Result<()> {
    const FILE: &str = "/proc/self/oom_score_adj";
    static BASE: parking_lot::Mutex<Option<i64>> = parking_lot::Mutex::new(None);
    let mut remembered = BASE.lock();
    let base = match *remembered {
        Some(base) => base,
        None => std::fs::read_to_string(FILE)?
            .trim()
            .parse()
            .map_err(io::Error::other)?,
    };
    let score = match wanted {
        Some((score, true)) => base + score,
        Some((score, false)) => score,
        None => base,
    };
    std::fs::write(FILE, score.clamp(-1000, 1000).to_string())?;
    *remembered = wanted.is_some().then_some(base);
    Ok(())
}

pub fn open_syslog(identity: CString, facility: libc::c_int) {
    // SAFETY: the C library keeps the pointer, so the string is never freed.
    unsafe {
        libc::openlog(
            identity.into_raw(),
            libc::LOG_PID | libc::LOG_NDELAY,
            facility,
        )
    }
}

pub fn syslog(priority: libc::c_int, line: &CStr) {
    // SAFETY: the format takes exactly one string, and both end in a NUL.
    unsafe { libc::syslog(priority, c"%s".as_ptr(), line.as_ptr()) }
}

/// The CPU time of the process in user mode, and in the kernel.
pub fn cpu_time() -> [Duration; 2] {
    // SAFETY: all zeros is a valid `rusage`, and the call writes only inside it.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_SELF, &raw mut usage);
        usage
    };
    [usage.ru_utime, usage.ru_stime]
        .map(|time| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000))
}

/// A size that a file under `/proc` lists in kilobytes, in bytes.
fn listed_size(path: &str, name: &str) -> Option<usize> {
    let text = std::fs::read_to_string(path).ok()?;
    let value = text.lines().find_map(|line| line.strip_prefix(name))?;
    Some(value.trim_end_matches("kB").trim().parse::<usize>().ok()? * 1024)
}

pub fn resident_memory() -> usize {
    listed_size("/proc/self/status", "VmRSS:").unwrap_or(0)
}

pub fn installed_memory() -> usize {
    static BYTES: LazyLock<Option<usize>> =
        LazyLock::new(|| listed_size("/proc/meminfo", "MemTotal:"));
    BYTES.unwrap_or(0)
}

/// The time since the Unix epoch.
#[inline]
pub fn unix_time() -> Duration {
    std::time::UNIX_EPOCH.elapsed().unwrap_or_default()
}

#[inline]
pub fn unix_millis() -> i64 {
    let time = unix_time();
    time.as_secs().cast_signed() * 1000 + i64::from(time.subsec_millis())
}
