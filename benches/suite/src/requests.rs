//! A bare HTTP client that keeps its connection, so that the load costs little beside the service.

use std::net::SocketAddr;

use anyhow::{Context, Result, ensure};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

pub struct Requests(BufReader<TcpStream>);

impl Requests {
    pub async fn to(address: SocketAddr) -> Result<Self> {
        let stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        Ok(Self(BufReader::with_capacity(256 << 10, stream)))
    }

    /// Returns the head of the answer. `line` is the method and the target.
    async fn send(&mut self, line: &str, body: &str) -> Result<String> {
        let request =
            format!("{line} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {}\r\n\r\n{body}", body.len());
        self.0.write_all(request.as_bytes()).await?;
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            ensure!(self.0.read_line(&mut head).await? > 0, "the service has closed the connection");
        }
        Ok(head)
    }

    /// Returns the body of the answer.
    pub async fn call(&mut self, line: &str, body: &str) -> Result<String> {
        let head = self.send(line, body).await?;
        let length = head.lines().find_map(|header| header.strip_prefix("content-length: "));
        let mut answer = vec![0; length.context("the answer has no length")?.parse()?];
        self.0.read_exact(&mut answer).await?;
        Ok(String::from_utf8(answer)?)
    }

    /// Publishes `count` copies of a line of JSON in each request.
    pub async fn publish(&mut self, target: &str, event: &str, count: usize, requests: usize) -> Result<()> {
        let (line, body) = (format!("POST /v1/channels/{target}"), event.repeat(count));
        for _ in 0..requests {
            let answer = self.call(&line, &body).await?;
            ensure!(answer.contains(&format!("\"accepted\":{count},")), "{answer}");
        }
        Ok(())
    }

    pub async fn open_stream(&mut self, channel: &str) -> Result<()> {
        let head = self.send(&format!("GET /v1/channels/{channel}/stream"), "").await?;
        ensure!(head.starts_with("HTTP/1.1 200"), "{head}");
        Ok(())
    }

    pub async fn read_stream(&mut self, mut events: usize) -> Result<()> {
        let mut line = Vec::new();
        while events > 0 {
            line.clear();
            ensure!(self.0.read_until(b'\n', &mut line).await? > 0, "the stream has ended");
            ensure!(!line.starts_with(b"event:"), "the service shed events");
            events -= usize::from(line.starts_with(b"data:"));
        }
        Ok(())
    }
}
