//! Which user of this machine is at the other end of a TCP connection.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::net::{IpAddr, SocketAddr};

/// The kernel lists its sockets a page at a time, and may skip one while others come and go.
const ATTEMPTS: usize = 3;
const ESTABLISHED: &str = "01";

/// Whether the socket at `peer` that is connected to `local` belongs to this process's user, or to root.
///
/// This check reads the kernel's list of sockets, so ask once for each connection, and only after a request has come: a
/// connection that its peer has closed belongs to nobody.
pub fn is_own_user_or_root(local: SocketAddr, peer: SocketAddr) -> bool {
    let owner_in = |table| owner(BufReader::new(File::open(table).ok()?), peer, local);
    // Java calls an IPv4 address from an IPv6 socket.
    let uid = (0..ATTEMPTS).find_map(|_| ["/proc/net/tcp", "/proc/net/tcp6"].into_iter().find_map(owner_in));
    uid.is_some_and(|uid| uid == 0 || uid == rustix::process::geteuid().as_raw())
}

fn owner(table: impl BufRead, from: SocketAddr, to: SocketAddr) -> Option<u32> {
    let is =
        |text: &str, address: SocketAddr| parse_address(text) == Some((address.ip().to_canonical(), address.port()));
    table.lines().map_while(Result::ok).find_map(|line| match Vec::from_iter(line.split_whitespace())[..] {
        // A socket that has been closed is listed as root's, with no inode.
        [_, local, remote, ESTABLISHED, _, _, _, uid, _, inode, ..] if inode != "0" => {
            uid.parse().ok().filter(|_| is(local, from) && is(remote, to))
        }
        _ => None,
    })
}

/// The address is written as 32-bit words in this machine's byte order.
fn parse_address(text: &str) -> Option<(IpAddr, u16)> {
    let (words, port) = text.split_once(':')?;
    let word = |start| Some(u32::from_str_radix(words.get(start..start + 8)?, 16).ok()?.to_ne_bytes());
    let bytes = (0..words.len()).step_by(8).map(word).collect::<Option<Vec<_>>>()?.concat();
    let ip = <[u8; 4]>::try_from(&bytes[..]).map(IpAddr::from).or(<[u8; 16]>::try_from(bytes).map(IpAddr::from));
    Some((ip.ok()?.to_canonical(), u16::from_str_radix(port, 16).ok()?))
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};

    use super::*;

    #[test]
    fn a_connection_has_an_owner_only_until_its_peer_closes_it() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let local = listener.local_addr().unwrap();
        let client = TcpStream::connect(local).unwrap();
        let (_accepted, peer) = listener.accept().unwrap();
        assert!(is_own_user_or_root(local, peer));
        drop(client);
        assert!(!is_own_user_or_root(local, peer));
    }

    #[test]
    #[cfg(target_endian = "little")]
    fn the_owner_is_that_of_the_callers_socket_in_either_family() {
        let (server, client) = ("127.0.0.1:80".parse().unwrap(), "127.0.0.1:4096".parse().unwrap());
        for loopback in ["0100007F", "0000000000000000FFFF00000100007F"] {
            let table = format!(
                "0: {loopback}:0050 {loopback}:1000 01 0:0 0:0 0 1000 0 11 1\n1: {loopback}:1000 {loopback}:0050 01 0:0 0:0 0 1001 0 12 1\n"
            );
            assert_eq!(owner(table.as_bytes(), client, server), Some(1001));
        }
    }
}
