//! Whether a connection on loopback comes from the account that runs this process.
//!
//! Both of its ends are on this machine, so the system knows who holds the other. That spares the
//! owner a token, whatever the client is: `lathe`, Python, `grpcurl` or a browser.

use std::net::SocketAddr;

pub async fn is_owners(ours: SocketAddr, theirs: SocketAddr) -> bool {
    // The table is read in pieces, and a line can be missed while other sockets come and go.
    let look = move || (0..3).find_map(|_| is_held_by_us(theirs, ours));
    tokio::task::spawn_blocking(look).await.ok().flatten().unwrap_or(false)
}

/// `None` if no open socket has these ends.
#[cfg(target_os = "linux")]
fn is_held_by_us(from: SocketAddr, to: SocketAddr) -> Option<bool> {
    let plain = |address: SocketAddr| (address.ip().to_canonical(), address.port());
    // An IPv6 socket can reach an IPv4 address.
    let tables = [procfs::net::tcp, procfs::net::tcp6];
    let socket = tables.into_iter().flat_map(|table| table().unwrap_or_default()).find(|it| {
        // One that has been closed has no inode, and is listed as root's.
        it.inode != 0
            && (plain(it.local_address), plain(it.remote_address)) == (plain(from), plain(to))
    })?;
    Some(socket.uid == rustix::process::geteuid().as_raw())
}

#[cfg(not(target_os = "linux"))]
use by_lsof as is_held_by_us;

/// macOS has no such table, but ships with `lsof`.
#[cfg(any(test, not(target_os = "linux")))]
fn by_lsof(from: SocketAddr, to: SocketAddr) -> Option<bool> {
    let (account, port) = (rustix::process::geteuid().as_raw(), from.port());
    let listed = std::process::Command::new("lsof")
        .args(["-nPa", "-Fn", &format!("-u{account}"), &format!("-iTCP:{port}")])
        .output();
    let wanted = format!("n{from}->{to}");
    String::from_utf8_lossy(&listed.ok()?.stdout).lines().any(|line| line == wanted).then_some(true)
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};

    use super::*;

    #[test]
    fn a_connection_is_ours_only_while_we_hold_its_other_end() {
        for look in [is_held_by_us, by_lsof] {
            let listener = TcpListener::bind("127.0.0.1:0").unwrap();
            let ours = listener.local_addr().unwrap();
            let client = TcpStream::connect(ours).unwrap();
            let (_accepted, theirs) = listener.accept().unwrap();
            assert_eq!((0..3).find_map(|_| look(theirs, ours)), Some(true));
            drop(client);
            assert_eq!(look(theirs, ours), None);
        }
    }
}
