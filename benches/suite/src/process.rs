//! A service as a child process on loopback, and what it uses.

use std::fs;
use std::io::{Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use cosnotify::client::ConnectionFactory;
use tempfile::TempDir;

const START_TIMEOUT: Duration = Duration::from_secs(20);

pub struct Process {
    child: Child,
    pub address: SocketAddr,
    folder: TempDir,
    admin: Option<SocketAddr>,
}

impl Process {
    pub fn cosnotify(program: &Path) -> Result<Self> {
        Self::configured(program, "max_memory = '4GiB'")
    }

    pub fn configured(program: &Path, configuration: &str) -> Result<Self> {
        let ([address, admin], folder) = (free_addresses()?, TempDir::new()?);
        let (mut command, file) = (Command::new(program), folder.path().join("bench.toml"));
        fs::write(&file, configuration)?;
        command.args(["serve", "--services=native,admin", "--config"]).arg(file);
        command.arg("--data-dir").arg(folder.path());
        command.args([format!("--native={address}"), format!("--admin={admin}")]);
        Self::start(command, address, folder, Some(admin))
    }

    /// With the native protocol at `address`, and HTTP at the address that is returned.
    pub fn with_http(program: &Path, folder: TempDir, configuration: &str) -> Result<(Self, SocketAddr)> {
        let ([native, http], file) = (free_addresses()?, folder.path().join("bench.toml"));
        fs::write(&file, configuration)?;
        let mut command = Command::new(program);
        command.args(["serve", "--services=native,http", "--config"]).arg(file);
        command.arg("--data-dir").arg(folder.path().join("data"));
        command.args([format!("--native={native}"), format!("--http={http}")]);
        let mut service = Self::start(command, http, folder, None)?;
        service.address = native;
        Ok((service, http))
    }

    pub fn nats(program: &Path) -> Result<Self> {
        let ([address], folder) = (free_addresses()?, TempDir::new()?);
        let mut command = Command::new(program);
        command.args(["--addr", &address.ip().to_string(), "--port", &address.port().to_string()]);
        command.args(["--jetstream", "--store_dir"]).arg(folder.path());
        Self::start(command, address, folder, None)
    }

    pub fn mqtt(program: &Path) -> Result<Self> {
        let ([address], folder) = (free_addresses()?, TempDir::new()?);
        let mut command = Command::new(program);
        command
            .args(["serve", "--services=mqtt", &format!("--mqtt={address}"), "--data-dir"])
            .arg(folder.path());
        Self::start(command, address, folder, None)
    }

    /// With its defaults it would spend the run waiting: for one of 20 messages in flight, or for Nagle's timer.
    pub fn mosquitto(program: &Path) -> Result<Self> {
        let ([address], folder) = (free_addresses()?, TempDir::new()?);
        let (mut command, file) = (Command::new(program), folder.path().join("mosquitto.conf"));
        let settings = "allow_anonymous true\nmax_inflight_messages 1024\nset_tcp_nodelay true";
        fs::write(&file, format!("listener {} {}\n{settings}\n", address.port(), address.ip()))?;
        command.arg("-c").arg(file);
        Self::start(command, address, folder, None)
    }

    fn start(
        mut command: Command,
        address: SocketAddr,
        folder: TempDir,
        admin: Option<SocketAddr>,
    ) -> Result<Self> {
        let child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn();
        let mut process =
            Self { child: child.with_context(|| format!("cannot run {command:?}"))?, address, folder, admin };
        let started = Instant::now();
        while TcpStream::connect(address).is_err() {
            let alive = process.child.try_wait()?.is_none();
            ensure!(alive && started.elapsed() < START_TIMEOUT, "{command:?} did not start");
            std::thread::sleep(Duration::from_millis(20));
        }
        Ok(process)
    }

    pub fn factory(&self) -> Result<ConnectionFactory> {
        Ok(ConnectionFactory::from_url(&format!("tcp://{}", self.address))?.reconnect(false))
    }

    /// The time on a core of all its threads. None ends in the course of a workload, which would take its part away.
    pub fn cpu_time(&self) -> Result<Duration> {
        let mut nanoseconds = 0;
        for thread in fs::read_dir(format!("/proc/{}/task", self.child.id()))? {
            nanoseconds += number_after(&fs::read_to_string(thread?.path().join("schedstat"))?, "")?;
        }
        Ok(Duration::from_nanos(nanoseconds))
    }

    pub fn peak_megabytes(&self) -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id()))?;
        Ok(number_after(&status, "VmHWM:")? as f64 / 1024.0)
    }

    /// How many commits its store has made.
    pub fn commits(&self) -> Result<u64> {
        let token = fs::read_to_string(self.folder.path().join("admin.token"))?;
        let mut stream = TcpStream::connect(self.admin.context("it has no admin service")?)?;
        let host = stream.peer_addr()?;
        write!(
            stream,
            "GET /metrics HTTP/1.0\r\nHost: {host}\r\nAuthorization: Bearer {}\r\n\r\n",
            token.trim()
        )?;
        let mut metrics = String::new();
        stream.read_to_string(&mut metrics)?;
        number_after(&metrics, "sync_latency_seconds_count")
    }

    /// Runs `work`, and gives the seconds that passed and the seconds of CPU time that the service used.
    pub async fn time(&self, work: impl Future<Output = Result<()>>) -> Result<(f64, f64)> {
        let (cpu_time, started) = (self.cpu_time()?, Instant::now());
        work.await?;
        let elapsed = started.elapsed();
        let used = self.cpu_time()?.checked_sub(cpu_time).context("a thread ended")?;
        Ok((elapsed.as_secs_f64(), used.as_secs_f64()))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

fn free_addresses<const N: usize>() -> Result<[SocketAddr; N]> {
    let mut addresses = [SocketAddr::from((Ipv4Addr::LOCALHOST, 0)); N];
    let mut held = Vec::new();
    for address in &mut addresses {
        let listener = TcpListener::bind(*address)?;
        *address = listener.local_addr()?;
        held.push(listener);
    }
    Ok(addresses)
}

fn number_after(text: &str, label: &str) -> Result<u64> {
    let word = text.split_once(label).and_then(|(_, rest)| rest.split_whitespace().next());
    Ok(word.with_context(|| format!("no {label} in {text:.200}"))?.parse()?)
}
