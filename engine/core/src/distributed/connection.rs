//! The connection to one worker. It reconnects on demand, so a worker may be restarted between queries.

use std::sync::Arc;
use std::time::{Duration, Instant};

use datafusion_distributed::grpc::BoxCloneSyncChannel;
use parking_lot::Mutex;
use scopeguard::ScopeGuard;
use tonic::transport::{Channel, Endpoint};
use tower::{ServiceExt, service_fn};

/// How long to skip a worker after a timeout. A host that is down sends no reset, so every query would wait for it.
const REST_AFTER_SILENCE: Duration = Duration::from_secs(60);

#[derive(Default)]
struct Link {
    channel: Option<Channel>,
    rests_until: Option<Instant>,
}

/// Drops the channel unless a call succeeds, because tonic hands the outcome of a cancelled connection attempt to the
/// next call, however much later that is. A call that fails after `patience` counts as a timeout.
pub(super) fn connection_to(endpoint: Endpoint, patience: Duration) -> BoxCloneSyncChannel {
    let shared: Arc<(Endpoint, Mutex<Link>)> = Arc::new((endpoint, Mutex::default()));
    BoxCloneSyncChannel::new(service_fn(move |request| {
        let shared = shared.clone();
        async move {
            let ((endpoint, link), start) = (&*shared, Instant::now());
            let link = || link.lock();
            // The service can only return tonic's errors, so a skipped worker is failed with a zero timeout.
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
