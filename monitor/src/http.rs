//! Ports and probes.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use axum::Router;
use axum::extract::Request;
use axum::http::uri::Authority;
use axum::http::{StatusCode, header};
use axum::middleware::{Next, from_fn};
use axum::response::IntoResponse;
use tokio::net::TcpListener;

/// The first takes IPv4 too, where the machine has IPv6 at all.
pub fn everywhere(port: u16) -> [SocketAddr; 2] {
    [(Ipv6Addr::UNSPECIFIED, port).into(), (Ipv4Addr::UNSPECIFIED, port).into()]
}

/// Serves in the background on the first of `addresses` that it can, and returns that.
pub async fn serve(addresses: &[SocketAddr], routes: Router) -> io::Result<SocketAddr> {
    let named = |error| io::Error::other(format!("could not open port {}: {error}", addresses[0].port()));
    let listener = TcpListener::bind(addresses).await.map_err(named)?;
    let address = listener.local_addr()?;
    tokio::spawn(axum::serve(listener, routes).into_future());
    Ok(address)
}

pub fn probe(passes: bool) -> StatusCode {
    if passes { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE }
}

/// Any web site can point a name of its own at 127.0.0.1, and could then read a forwarded port.
pub fn loopback_only(routes: Router) -> Router {
    routes.layer(from_fn(async |request: Request, next: Next| {
        let host = request.headers().get(header::HOST).and_then(|it| Authority::try_from(it.as_bytes()).ok());
        match host.is_some_and(|it| is_loopback(it.host())) {
            true => next.run(request).await,
            false => (StatusCode::FORBIDDEN, "open this page as localhost or 127.0.0.1").into_response(),
        }
    }))
}

fn is_loopback(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost")
        || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}
