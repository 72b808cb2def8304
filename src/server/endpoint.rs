//! A service's listening socket, and the address that clients are told.

use std::io;
use std::net::{SocketAddr, TcpListener, ToSocketAddrs};

use socket2::{Domain, Socket, Type};

use super::config::{Config, ServiceTable};
use super::tls::ServerTls;
use super::{Error, files};
use crate::net::Service;

const BACKLOG: i32 = 4096;

#[derive(Clone, Debug)]
pub(crate) struct Endpoint {
    pub service: Service,
    pub bound: SocketAddr,
    /// What references and the port mapper say.
    pub host: String,
    pub port: u16,
}

/// A service that has its port. Connections wait in the backlog until it is started.
pub(super) struct Bound {
    pub endpoint: Endpoint,
    pub table: ServiceTable,
    pub socket: TcpListener,
    pub tls: Option<ServerTls>,
}

impl Bound {
    pub fn new(service: Service, table: ServiceTable, config: &Config) -> Result<Self, Error> {
        let tls = ServerTls::new(service, &table, &config.tls).map_err(Error::config)?;
        let address = config.bind_address(service, &table);
        let is_free_to_choose = service.is_admin() && table.port(service) == 0;
        let folder = config.data_dir.as_deref().filter(|_| is_free_to_choose);
        let last = folder.and_then(|folder| files::last_admin_ports(folder).remove(&service));
        let is_promised = |port: &u16| config.enabled().any(|(other, table)| table.port(other) == *port);
        let again = last.filter(|port| !is_promised(port)).and_then(|port| listen(&address.host, port).ok());
        let (socket, bound) = again
            .map_or_else(|| listen(&address.host, table.port(service)), Ok)
            .map_err(|error| Error::io(format!("cannot listen on {address} for {service}"), error))?;
        let own_name = || match bound.ip().is_unspecified() {
            true => rustix::system::uname().nodename().to_string_lossy().into_owned(),
            false => address.host,
        };
        let common_port = config.advertise.port.filter(|_| service == Service::Iiop);
        let endpoint = Endpoint {
            service,
            bound,
            host: table
                .advertise
                .host
                .clone()
                .or_else(|| config.advertise.host.clone())
                .unwrap_or_else(own_name),
            port: table.advertise.port.or(common_port).filter(|&port| port != 0).unwrap_or(bound.port()),
        };
        Ok(Self { endpoint, table, socket, tls })
    }
}

fn listen(host: &str, port: u16) -> io::Result<(TcpListener, SocketAddr)> {
    // Of a name with both kinds of address, IPv4 is the one that every ORB can reach.
    let address = (host, port).to_socket_addrs()?.min_by_key(SocketAddr::is_ipv6);
    let address = address.ok_or_else(|| io::Error::other("the host has no address"))?;
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    socket.set_reuse_address(true)?;
    socket.set_nonblocking(true)?;
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    let socket = TcpListener::from(socket);
    let bound = socket.local_addr()?;
    Ok((socket, bound))
}
