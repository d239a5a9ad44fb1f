//! `perfql ui`.

use std::env;
use std::net::SocketAddr;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use anyhow::Result;
use perfql_web::PageServer;

use crate::app::App;
use crate::messages;
use crate::options::Options;
use crate::page_profiles::PageProfiles;
use crate::serve::{QueryLimits, TlsFiles, bind, with_memory_limit};

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    profiles: PageProfiles,

    /// HOST:PORT, or a port of this machine's loopback [default: any free port]
    #[arg(long, value_name = "ADDR", default_value = "0", hide_default_value = true)]
    listen: String,

    /// Print the URL, and open no browser
    #[arg(long)]
    no_open: bool,

    #[command(flatten)]
    tls: TlsFiles,

    #[command(flatten)]
    limits: QueryLimits,
}

pub async fn run(args: Args, options: &Options) -> Result<()> {
    let listener = bind(&args.listen, args.tls, options)?;
    let (address, is_shared) = (listener.address(), listener.token().is_some());
    // A profile can name any file as a source, so other users get only those under --source-dir.
    let app = App::for_serving(&with_memory_limit(options), !is_shared).await?;
    let subject = args.profiles.open(&app.session, options.output.title.clone()).await?;
    let server = PageServer::new(listener, app.session, subject, args.limits.max_queries(), args.limits.timeout())?;
    messages::note(format!("listening on {}", server.url()));
    match ssh_server() {
        Some(host) if address.ip().is_loopback() => messages::note(forwarding_advice(address, &host)),
        None if !args.no_open => open_browser(&server.url()),
        _ => {}
    }
    server.run().await
}

/// This machine's address, as the ssh client that the user came by knows it.
fn ssh_server() -> Option<String> {
    env::var("SSH_CONNECTION").ok()?.split(' ').nth(2).map(String::from)
}

fn forwarding_advice(address: SocketAddr, host: &str) -> String {
    let user = env::var("USER").map(|user| user + "@").unwrap_or_default();
    format!("to open it on your own machine, first run there: ssh -N -L {}:{address} {user}{host}", address.port())
}

fn open_browser(url: &str) {
    // In a group of its own, the browser outlives the Ctrl-C that ends perfql.
    let mut opener = Command::new("xdg-open");
    match opener.arg(url).process_group(0).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn() {
        Ok(mut child) => drop(std::thread::spawn(move || child.wait())),
        Err(cause) => messages::note(format!("open that URL in a browser, since xdg-open cannot be run: {cause}")),
    }
}
