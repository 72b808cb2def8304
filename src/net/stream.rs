//! One stream type for every transport. Plain TCP costs a branch, not a box or a lock.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};

use super::tls::ClientTls;

pub(crate) trait Io: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Io for T {}

/// A byte stream to a peer. Writers must flush, since TLS buffers.
pub(crate) enum Stream {
    Tcp(TcpStream),
    /// TLS, an upgraded HTTP connection, or a test's pipe.
    Layered(Box<dyn Io>),
}

pub(crate) enum ReadHalf {
    Tcp(OwnedReadHalf),
    Layered(tokio::io::ReadHalf<Box<dyn Io>>),
}

pub(crate) enum WriteHalf {
    Tcp(OwnedWriteHalf),
    Layered(tokio::io::WriteHalf<Box<dyn Io>>),
}

impl Stream {
    pub fn layered(io: impl Io + 'static) -> Self {
        Self::Layered(Box::new(io))
    }

    /// Connects, with TLS if given. The caller sets the deadline.
    pub async fn connect(host: &str, port: u16, tls: Option<&ClientTls>) -> io::Result<Self> {
        #[cfg(all(test, feature = "server"))]
        if let Some(connect) = super::simulated::CONNECT.with_borrow(Clone::clone) {
            return connect(host, port);
        }
        Self::outbound(TcpStream::connect((host, port)).await?, host, tls).await
    }

    pub(super) async fn outbound(tcp: TcpStream, host: &str, tls: Option<&ClientTls>) -> io::Result<Self> {
        tcp.set_nodelay(true)?;
        match tls {
            Some(tls) => tls.handshake(host, Self::Tcp(tcp)).await,
            None => Ok(Self::Tcp(tcp)),
        }
    }

    pub fn into_split(self) -> (ReadHalf, WriteHalf) {
        match self {
            Self::Tcp(tcp) => {
                let (read, write) = tcp.into_split();
                (ReadHalf::Tcp(read), WriteHalf::Tcp(write))
            }
            Self::Layered(io) => {
                let (read, write) = tokio::io::split(io);
                (ReadHalf::Layered(read), WriteHalf::Layered(write))
            }
        }
    }
}

macro_rules! either {
    ($stream:expr, $inner:ident => $call:expr) => {
        match $stream {
            Self::Tcp($inner) => $call,
            Self::Layered($inner) => $call,
        }
    };
}

macro_rules! forward_reads {
    ($($type:ty),*) => {$(
        impl AsyncRead for $type {
            fn poll_read(self: Pin<&mut Self>, task: &mut Context<'_>, into: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
                either!(self.get_mut(), io => Pin::new(io).poll_read(task, into))
            }
        }
    )*};
}

macro_rules! forward_writes {
    ($($type:ty),*) => {$(
        impl AsyncWrite for $type {
            fn poll_write(self: Pin<&mut Self>, task: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
                either!(self.get_mut(), io => Pin::new(io).poll_write(task, bytes))
            }

            fn poll_write_vectored(
                self: Pin<&mut Self>,
                task: &mut Context<'_>,
                slices: &[IoSlice<'_>],
            ) -> Poll<io::Result<usize>> {
                either!(self.get_mut(), io => Pin::new(io).poll_write_vectored(task, slices))
            }

            fn is_write_vectored(&self) -> bool {
                either!(self, io => io.is_write_vectored())
            }

            fn poll_flush(self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<io::Result<()>> {
                either!(self.get_mut(), io => Pin::new(io).poll_flush(task))
            }

            fn poll_shutdown(self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<io::Result<()>> {
                either!(self.get_mut(), io => Pin::new(io).poll_shutdown(task))
            }
        }
    )*};
}

forward_reads!(Stream, ReadHalf);
forward_writes!(Stream, WriteHalf);
