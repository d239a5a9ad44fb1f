//! The connection to one worker. It is made again when needed, so a worker may be restarted between queries.

use std::sync::Arc;
use std::time::{Duration, Instant};

use datafusion_distributed::grpc::BoxCloneSyncChannel;
use parking_lot::Mutex;
use scopeguard::ScopeGuard;
use tonic::transport::{Channel, Endpoint};
use tower::{ServiceExt, service_fn};

/// A machine that is down gives no refusal, so without a rest every query would wait for it anew.
const REST_AFTER_SILENCE: Duration = Duration::from_secs(60);

#[derive(Default)]
struct Link {
    channel: Option<Channel>,
    rests_until: Option<Instant>,
}

/// Keeps a channel only while its calls are answered. If a call is cancelled as it connects, tonic gives the outcome
/// of that attempt to the next call, however much later. A call that fails only after `patience` has met silence.
pub(super) fn connection_to(endpoint: Endpoint, patience: Duration) -> BoxCloneSyncChannel {
    let shared: Arc<(Endpoint, Mutex<Link>)> = Arc::new((endpoint, Mutex::default()));
    BoxCloneSyncChannel::new(service_fn(move |request| {
        let shared = shared.clone();
        async move {
            let ((endpoint, link), start) = (&*shared, Instant::now());
            let link = || link.lock();
            // A call may fail only with an error of tonic's, so a resting worker gets no time to connect.
            let is_resting = link().rests_until.is_some_and(|end| start < end);
            let connect = || match is_resting {
                true => endpoint.clone().connect_timeout(Duration::ZERO).timeout(Duration::ZERO).connect_lazy(),
                false => endpoint.connect_lazy(),
            };
            let channel = if is_resting { connect() } else { link().channel.get_or_insert_with(connect).clone() };
            let forget_channel = scopeguard::guard((), |()| link().channel = None);
            let response = channel.oneshot(request).await.inspect_err(|_| {
                if start.elapsed() >= patience {
                    link().rests_until = Some(Instant::now() + REST_AFTER_SILENCE);
                }
            })?;
            ScopeGuard::into_inner(forget_channel);
            Ok(response)
        }
    }))
}
