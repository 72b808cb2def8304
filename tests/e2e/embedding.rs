//! The service inside another program.

use cosnotify::client::Client;
use cosnotify::server::{Error, Server, Service};

use crate::support::{eventually, free_address};

async fn client_of(server: &Server) -> Client {
    Client::connect(&format!("tcp://{}", server.address(Service::Native).unwrap())).await.unwrap()
}

#[tokio::test]
async fn a_shutdown_frees_the_port_and_the_data_for_the_next_server() {
    let folder = tempfile::tempdir().unwrap();
    let builder = Server::builder().data_dir(folder.path());
    let address = free_address();
    let server = builder.clone().listen(Service::Native, address).start().await.unwrap();
    assert_eq!((server.ior(), server.admin_token(), server.address(Service::PortMapper)), (None, None, None));
    let client = client_of(&server).await;
    client.consumer("a").durable("c").open().await.unwrap().close().await.unwrap();
    client.publisher("a").guaranteed().open().await.unwrap().publish("Test/Tick", &7).await.unwrap();
    server.shutdown().await.unwrap();

    let server = builder.listen(Service::Native, address).start().await.unwrap();
    let mut consumer = client_of(&server).await.consumer("a").durable("c").open().await.unwrap();
    assert_eq!(consumer.receive().await.unwrap().data::<i32>().unwrap(), 7);
}

#[tokio::test]
async fn a_dropped_server_stops_and_a_bad_setting_is_named() {
    let builder = Server::builder().listen(Service::Admin, "127.0.0.1:0");
    let address = builder.clone().start().await.unwrap().address(Service::Admin).unwrap();
    assert!(eventually(|| std::net::TcpStream::connect(address).err()).is_some());

    let refusal = builder.set("max_memmory", "1MiB").start().await.unwrap_err();
    assert!(
        matches!(&refusal, Error::Config(text) if text.ends_with("did you mean `max_memory`?")),
        "{refusal}"
    );
}

#[tokio::test]
async fn a_data_directory_that_is_not_utf_8_is_not_taken_for_another() {
    let folder = tempfile::tempdir().unwrap();
    let name = <std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(b"gr\xf6\xdfe");
    let builder = Server::builder().listen(Service::Admin, "127.0.0.1:0").data_dir(folder.path().join(name));
    assert!(matches!(builder.start().await, Err(Error::Config(text)) if text.ends_with("is not UTF-8")));
}
