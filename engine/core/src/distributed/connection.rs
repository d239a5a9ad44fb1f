//! The connection to one worker. It is made again when needed, so a worker may be restarted between queries.

use std::sync::{Arc, Mutex, PoisonError};

use datafusion_distributed::grpc::BoxCloneSyncChannel;
use scopeguard::ScopeGuard;
use tonic::transport::{Channel, Endpoint};
use tower::{ServiceExt, service_fn};

/// Keeps a channel only while its calls are answered. If a call is cancelled as it connects, tonic gives the outcome
/// of that attempt to the next call, however much later.
pub(super) fn connection_to(endpoint: Endpoint) -> BoxCloneSyncChannel {
    let shared: Arc<(Endpoint, Mutex<Option<Channel>>)> = Arc::new((endpoint, Mutex::default()));
    BoxCloneSyncChannel::new(service_fn(move |request| {
        let shared = shared.clone();
        async move {
            let (endpoint, kept) = &*shared;
            let kept = || kept.lock().unwrap_or_else(PoisonError::into_inner);
            let channel = kept().get_or_insert_with(|| endpoint.connect_lazy()).clone();
            let forget_channel = scopeguard::guard((), |()| *kept() = None);
            let response = channel.oneshot(request).await?;
            ScopeGuard::into_inner(forget_channel);
            Ok(response)
        }
    }))
}
