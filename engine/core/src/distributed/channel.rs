//! The coordinator's calls to workers: TLS and the token, errors that name the worker, and warnings.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use datafusion::arrow::array::RecordBatch;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{DataFusionError, Result, exec_datafusion_err, exec_err, internal_datafusion_err};
use datafusion::execution::TaskContext;
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricsSet};
use datafusion_distributed::grpc::{BoxCloneSyncChannel, create_worker_client};
use datafusion_distributed::{
    ChannelResolver, CoordinatorToWorkerMsg, ExecuteTaskRequest, GetWorkerInfoRequest, GetWorkerInfoResponse,
    MaybeEncoded, SetPlanRequest, TaskMetrics, WorkerChannel, WorkerResolver, WorkerToCoordinatorMsg,
};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use perfql_udfs::AssertionFailed;
use tonic::codegen::http::{HeaderMap, HeaderValue};
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint};
use tonic::{Code, Status};
use url::Url;

use super::connection::connection_to;
use crate::error::Error as EngineError;
use crate::options::WorkerOptions;
use crate::warning;

/// A worker that takes longer to connect counts as dead.
const PATIENCE: Duration = Duration::from_secs(15);

/// So does one that leaves a ping unanswered. A large sort can keep all its threads busy for a while.
const PING_PATIENCE: Duration = Duration::from_secs(50);

/// Tasks share a connection. Were its window smaller than theirs together, those that wait to be read would
/// block the one that is being read.
const CONNECTION_WINDOW: u32 = i32::MAX as u32;
const TASK_WINDOW: u32 = 1 << 20;

#[derive(Clone)]
pub(super) struct Channels {
    workers: Arc<[(Url, BoxCloneSyncChannel)]>,
    authorization: Option<HeaderValue>,
}

impl Channels {
    pub fn new(options: &WorkerOptions) -> Result<Channels> {
        let worker = |url: &String| -> Result<_, Box<dyn Error>> {
            let mut endpoint =
                Endpoint::from_shared(url.replacen("grpc+tls:", "https:", 1).replacen("grpc:", "http:", 1))?
                    .connect_timeout(PATIENCE)
                    .http2_keep_alive_interval(PING_PATIENCE / 5)
                    .keep_alive_timeout(PING_PATIENCE)
                    .initial_connection_window_size(CONNECTION_WINDOW)
                    .initial_stream_window_size(TASK_WINDOW);
            if url.starts_with("grpc+tls:") {
                let tls = ClientTlsConfig::new().timeout(PATIENCE);
                endpoint = endpoint.tls_config(match &options.authority {
                    Some(pem) => tls.ca_certificate(Certificate::from_pem(pem)),
                    None => tls.with_native_roots(),
                })?;
            }
            Ok((url.parse()?, connection_to(endpoint)))
        };
        let workers = options.urls().into_iter().map(|url| {
            worker(&url).map_err(|cause| exec_datafusion_err!("cannot call the worker {url}: {}", root_cause(&*cause)))
        });
        let workers: Arc<[_]> = workers.collect::<Result<_>>()?;
        if workers.is_empty() {
            return exec_err!("the list of workers is empty");
        }
        let authorization = options.token.as_ref().and_then(|token| format!("Bearer {}", token.reveal()).parse().ok());
        Ok(Channels { workers, authorization })
    }

    pub fn urls(&self) -> Vec<Url> {
        self.workers.iter().map(|(url, _)| url.clone()).collect()
    }
}

impl WorkerResolver for Channels {
    fn get_urls(&self) -> Result<Vec<Url>> {
        Ok(self.urls())
    }
}

#[async_trait]
impl ChannelResolver for Channels {
    async fn get_worker_client_for_url(&self, url: &Url) -> Result<Box<dyn WorkerChannel>> {
        let worker = self.workers.iter().find(|(known, _)| known == url);
        let (_, connection) = worker.ok_or_else(|| internal_datafusion_err!("{url} is no worker"))?;
        let client = create_worker_client(connection.clone());
        Ok(Box::new(Call { client, url: url.clone(), authorization: self.authorization.clone() }))
    }
}

struct Call {
    client: Box<dyn WorkerChannel>,
    url: Url,
    authorization: Option<HeaderValue>,
}

impl Call {
    fn authorized(&self, mut headers: HeaderMap) -> HeaderMap {
        if let Some(value) = &self.authorization {
            headers.insert("authorization", value.clone());
        }
        headers
    }

    fn explainer(&self) -> impl Fn(DataFusionError) -> DataFusionError + use<> {
        let url = self.url.clone();
        move |error| explain(&url, error)
    }
}

#[async_trait]
impl WorkerChannel for Call {
    /// `metrics` belongs to the root of the plan, and the query does not end before this stream has.
    async fn coordinator_channel(
        &mut self,
        headers: HeaderMap,
        request: SetPlanRequest,
        messages: BoxStream<'static, CoordinatorToWorkerMsg>,
        metrics: ExecutionPlanMetricsSet,
        context: &Arc<TaskContext>,
    ) -> Result<BoxStream<'static, Result<WorkerToCoordinatorMsg>>> {
        // A task that is never read sends no metrics, for which EXPLAIN ANALYZE would wait for ever.
        let mut nothing = TaskMetrics { pre_order_plan_metrics: Vec::new(), task_metrics: MetricsSet::new() };
        if let MaybeEncoded::Decoded(plan) = &request.plan {
            plan.apply(|_| {
                nothing.pre_order_plan_metrics.push(MetricsSet::new());
                Ok(TreeNodeRecursion::Continue)
            })?;
        }
        let call =
            self.client.coordinator_channel(self.authorized(headers), request, messages, metrics.clone(), context);
        let replies = call.await.map_err(self.explainer())?.map_err(self.explainer());
        let measured = replies.try_fold(nothing, async |known, reply| match reply {
            WorkerToCoordinatorMsg::TaskMetrics(measured) => Ok(measured),
            _ => Ok(known),
        });
        let reply = stream::once(measured).map_ok(move |measured| {
            measured.pre_order_plan_metrics.iter().for_each(|node| warning::carry_over(node, &metrics));
            WorkerToCoordinatorMsg::TaskMetrics(measured)
        });
        Ok(reply.boxed())
    }

    async fn execute_task(
        &mut self,
        headers: HeaderMap,
        request: ExecuteTaskRequest,
        metrics: ExecutionPlanMetricsSet,
        context: &Arc<TaskContext>,
    ) -> Result<Vec<BoxStream<'static, Result<RecordBatch>>>> {
        let streams = self.client.execute_task(self.authorized(headers), request, metrics, context).await;
        let streams = streams.map_err(self.explainer())?.into_iter();
        Ok(streams.map(|batches| batches.map_err(self.explainer()).boxed()).collect())
    }

    async fn get_worker_info(&mut self, request: GetWorkerInfoRequest) -> Result<GetWorkerInfoResponse> {
        self.client.get_worker_info(request).await
    }
}

fn root_cause<'a>(error: &'a (dyn Error + 'static)) -> &'a dyn Error {
    error.source().map_or(error, root_cause)
}

/// An error has crossed the network as text, so its kind is restored here.
fn explain(url: &Url, error: DataFusionError) -> DataFusionError {
    let message = match error.find_root() {
        DataFusionError::ResourcesExhausted(detail) => {
            return DataFusionError::ResourcesExhausted(format!("on the worker {url}: {detail}"));
        }
        DataFusionError::External(cause) => match cause.downcast_ref::<Status>() {
            Some(status) if status.code() == Code::Unauthenticated => status.message().into(),
            Some(status) if status.code() == Code::Unimplemented => "that is no `perfql worker`".into(),
            Some(status) => format!(
                "the connection failed, so the answer is incomplete ({}); check that the worker runs and that both sides agree on TLS, or leave it out of --workers",
                status.source().map_or(status.message().into(), |source| root_cause(source).to_string())
            ),
            None => cause.to_string(),
        },
        DataFusionError::Execution(message) => message.clone(),
        other => other.strip_backtrace(),
    };
    match message.strip_prefix(&AssertionFailed(String::new()).to_string()) {
        Some(message) => DataFusionError::External(Box::new(AssertionFailed(message.into()))),
        None => DataFusionError::External(Box::new(EngineError::Profile(format!("worker {url}: {message}")))),
    }
}
