//! hyper has one timeout for an idle HTTP/1 connection and for a request's headers. This timer makes it two.

use std::{
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    task::{Context, Poll},
    time::{Duration, Instant},
};

use hyper::rt::{Sleep, Timer};

/// hyper's own deadline holds while the connection is idle, and `header_timeout` from a request's first byte.
#[derive(Clone)]
pub struct HeadTimer {
    /// The stream sets it whenever it gives bytes.
    pub has_read: Arc<AtomicBool>,
    pub header_timeout: Duration,
}

impl Timer for HeadTimer {
    fn sleep(&self, duration: Duration) -> Pin<Box<dyn Sleep>> {
        self.sleep_until(Instant::now() + duration)
    }

    fn sleep_until(&self, deadline: Instant) -> Pin<Box<dyn Sleep>> {
        self.has_read.store(false, Relaxed);
        let sleep = Box::pin(tokio::time::sleep_until(deadline.into()));
        Box::pin(HeadWait { timer: self.clone(), is_idle: true, sleep })
    }

    /// Putting a timer off is much cheaper than starting one, and this is done for every request.
    fn reset(&self, sleep: &mut Pin<Box<dyn Sleep>>, deadline: Instant) {
        let Some(mut wait) = sleep.as_mut().downcast_mut_pin::<HeadWait>() else { return };
        self.has_read.store(false, Relaxed);
        wait.is_idle = true;
        wait.sleep.as_mut().reset(deadline.into());
    }
}

struct HeadWait {
    timer: HeadTimer,
    is_idle: bool,
    sleep: Pin<Box<tokio::time::Sleep>>,
}

impl Sleep for HeadWait {}

impl Future for HeadWait {
    type Output = ();

    /// hyper polls it after each read that leaves the headers unfinished.
    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        if self.is_idle && self.timer.has_read.load(Relaxed) {
            self.is_idle = false;
            let deadline = Instant::now() + self.timer.header_timeout;
            self.sleep.as_mut().reset(deadline.into());
        }
        self.sleep.as_mut().poll(context)
    }
}
