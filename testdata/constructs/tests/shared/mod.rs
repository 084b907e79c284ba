use std::future::Future;
use std::sync::Arc;
use std::task::{Context, Poll, Wake};

struct Idle;

impl Wake for Idle {
    fn wake(self: Arc<Self>) {}
}

pub fn poll_once<T>(future: impl Future<Output = T>) -> Poll<T> {
    std::pin::pin!(future).poll(&mut Context::from_waker(&Arc::new(Idle).into()))
}
