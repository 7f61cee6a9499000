//! Tells HTTP/2 from HTTP/1 by a client's first bytes.
//!
//! hyper-util's `auto` server does this too, but waits for those bytes without limit, and does not give
//! the stream back at the end, which a 408 and a lingering close need.

use std::{
    io::{self, IoSlice},
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    task::{Context, Poll, ready},
};

use bytes::{Bytes, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf};

const HTTP2_PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";

/// A stream whose first bytes were looked at, and are still there to be read.
pub struct Opened<S> {
    pub speaks_http2: bool,
    /// Set by each read that does not have to wait.
    pub has_read: Arc<AtomicBool>,
    unread: Bytes,
    stream: S,
}

impl<S: AsyncRead + Unpin> Opened<S> {
    pub async fn wait_for(mut stream: S) -> io::Result<Self> {
        let mut opening = BytesMut::with_capacity(HTTP2_PREFACE.len());
        while opening.len() < HTTP2_PREFACE.len() && HTTP2_PREFACE.starts_with(&opening) {
            if stream.read_buf(&mut opening).await? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        Ok(Self {
            speaks_http2: opening.starts_with(HTTP2_PREFACE),
            has_read: Arc::default(),
            unread: opening.freeze(),
            stream,
        })
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Opened<S> {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context<'_>, buf: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        if self.unread.is_empty() {
            ready!(Pin::new(&mut self.stream).poll_read(context, buf))?;
        } else {
            let length = self.unread.len().min(buf.remaining());
            buf.put_slice(&self.unread.split_to(length));
            // After a read of these few bytes alone, hyper would double its buffer for the connection's life.
            if buf.remaining() > 0 {
                // A failure is met again by the next read.
                let _ = Pin::new(&mut self.stream).poll_read(context, buf);
            }
        }
        self.has_read.store(true, Relaxed);
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Opened<S> {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, buf: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, buf)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(context, bufs)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
