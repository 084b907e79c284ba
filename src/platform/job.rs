//! The watchdog of Windows is a job object. We put ourselves into one, and with that all that we start.
//! The system ends its processes when its last handle closes, as ours does when we are killed.
//! <https://learn.microsoft.com/en-us/windows/win32/procthread/job-objects>

#![expect(unsafe_code, reason = "std has no job objects")]

use std::ffi::OsString;
use std::os::windows::io::{AsRawHandle, HandleOrNull, OwnedHandle};
use std::process::Command;
use std::ptr::{null, null_mut};
use std::sync::OnceLock;
use std::time::Duration;

use windows_sys::Win32::System::JobObjects::{
    AssignProcessToJobObject, CreateJobObjectW, IsProcessInJob, JOB_OBJECT_LIMIT_BREAKAWAY_OK,
    JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE, JOBOBJECT_EXTENDED_LIMIT_INFORMATION,
    JobObjectBasicProcessIdList, JobObjectExtendedLimitInformation, QueryInformationJobObject,
    SetInformationJobObject,
};
use windows_sys::Win32::System::Threading::{
    GetCurrentProcess, PROCESS_QUERY_INFORMATION, PROCESS_TERMINATE, TerminateProcess,
};

use super::system::open_process;
use crate::error::{Error, Exit, Result};

/// The same name as on Unix. No process has this role on Windows.
pub const ROLE: &str = "__watchdog";

/// A process can start another while we end it, so one round is not enough.
const ROUNDS: usize = 80;
const INTERVAL: Duration = Duration::from_millis(50);

/// `None` if the system has refused it.
static JOB: OnceLock<Option<Job>> = OnceLock::new();

/// Makes the command, and all that it starts, end if we are killed.
pub fn watch(_: &mut Command) {
    if let Some(job) = JOB.get_or_init(Job::around_us) {
        job.set_limits(JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE);
    }
}

/// Lets processes live on that a finished command has left running on purpose.
pub fn dismiss() {
    if let Some(Some(job)) = JOB.get() {
        job.set_limits(0);
    }
}

/// Ends all that we have started.
pub fn end_children() {
    let Some(Some(job)) = JOB.get() else { return };
    for _ in 0..ROUNDS {
        let mut children = job.processes();
        children.retain(|&process| process != std::process::id());
        if children.is_empty() {
            return;
        }
        children.into_iter().for_each(|child| job.end(child));
        std::thread::sleep(INTERVAL);
    }
}

pub fn main(_: &[OsString]) -> Result<Exit> {
    Err(Error::usage("the watchdog is not for direct use"))
}

struct Job(OwnedHandle);

impl Job {
    fn around_us() -> Option<Self> {
        // SAFETY: both arguments are optional, and the result is null or a new handle.
        let handle = unsafe { HandleOrNull::from_raw_handle(CreateJobObjectW(null(), null())) };
        let job = Self(handle.try_into().ok()?);
        // SAFETY: both handles are open.
        let done = unsafe { AssignProcessToJobObject(job.0.as_raw_handle(), GetCurrentProcess()) };
        (done != 0).then_some(job)
    }

    fn set_limits(&self, flags: u32) {
        let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
        // A daemon can ask to leave the job, and would otherwise fail to start.
        limits.BasicLimitInformation.LimitFlags = flags | JOB_OBJECT_LIMIT_BREAKAWAY_OK;
        let class = JobObjectExtendedLimitInformation;
        let size = size_of_val(&limits) as u32;
        // SAFETY: the structure is that of the class, and is only read.
        unsafe {
            SetInformationJobObject(self.0.as_raw_handle(), class, (&raw const limits).cast(), size)
        };
    }

    /// The ids of the job's processes, or of the first 1,024.
    fn processes(&self) -> Vec<u32> {
        /// `JOBOBJECT_BASIC_PROCESS_ID_LIST`, with room for the ids.
        #[repr(C)]
        struct List {
            assigned: u32,
            listed: u32,
            ids: [usize; 1024],
        }
        let mut list = List { assigned: 0, listed: 0, ids: [0; 1024] };
        let job = self.0.as_raw_handle();
        let into = (&raw mut list).cast();
        let size = size_of::<List>() as u32;
        // SAFETY: the system writes no more than `size` bytes.
        unsafe {
            QueryInformationJobObject(job, JobObjectBasicProcessIdList, into, size, null_mut())
        };
        list.ids.iter().take(list.listed as usize).map(|&id| id as u32).collect()
    }

    fn end(&self, process: u32) {
        // On Windows `PROCESS_QUERY_LIMITED_INFORMATION` would be enough, but not under Wine.
        let rights = PROCESS_TERMINATE | PROCESS_QUERY_INFORMATION;
        let Ok(process) = open_process(process, rights) else { return };
        let mut is_ours = 0;
        // SAFETY: both handles are open.
        unsafe {
            // Since it was listed, its id may have gone to someone else's process.
            IsProcessInJob(process.as_raw_handle(), self.0.as_raw_handle(), &mut is_ours);
            if is_ours != 0 {
                TerminateProcess(process.as_raw_handle(), 1);
            }
        }
    }
}
