//! The RPCs of one task. datafusion-distributed does not retry, so failover to another worker happens here.

use std::future::ready;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use async_trait::async_trait;
use datafusion::arrow::array::RecordBatch;
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{DataFusionError, Result, exec_err};
use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricsSet};
use datafusion_distributed::{
    ChannelResolver, CoordinatorToWorkerMsg, ExecuteTaskRequest, GetWorkerInfoRequest, GetWorkerInfoResponse,
    MaybeEncoded, SetPlanRequest, TaskKey, TaskMetrics, WorkerChannel, WorkerToCoordinatorMsg,
};
use futures::channel::mpsc;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryFutureExt, TryStreamExt};
use perfql_symbols::WeakCache;
use tokio::sync::SetOnce;
use tonic::codegen::http::HeaderMap;
use url::Url;

use super::channel::Channels;
use super::errors::{explain, is_lost};
use super::replay::Replay;
use super::scans::TaskScanExec;
use super::settings;
use crate::warning;

type Batches = BoxStream<'static, Result<RecordBatch>>;
type Replies = BoxStream<'static, Result<WorkerToCoordinatorMsg>>;

/// datafusion-distributed sends a plan and requests its rows through two clients, in either order. `sent` links them.
#[derive(Clone)]
pub(super) struct Tasks {
    pub channels: Channels,
    pub sent: Arc<WeakCache<TaskKey, SetOnce<Sent>>>,
}

#[async_trait]
impl ChannelResolver for Tasks {
    async fn get_worker_client_for_url(&self, url: &Url) -> Result<Box<dyn WorkerChannel>> {
        Ok(Box::new(Call { tasks: self.clone(), worker: self.channels.position(url)? }))
    }
}

/// A task's plan, kept until the query ends so that it can be sent again.
pub(super) struct Sent {
    request: SetPlanRequest,
    headers: HeaderMap,
    /// The metrics of the query plan's root, where warnings are recorded.
    metrics: ExecutionPlanMetricsSet,
    has_moved: AtomicBool,
}

impl Sent {
    fn request_for(&self, url: &Url) -> SetPlanRequest {
        let SetPlanRequest { task_key, task_count, query_start_time_ns, ref plan, .. } = self.request;
        let (plan, target_worker_url, work_unit_feed_declarations) = (plan.clone(), url.clone(), Vec::new());
        SetPlanRequest {
            task_key,
            task_count,
            query_start_time_ns,
            plan,
            target_worker_url,
            work_unit_feed_declarations,
        }
    }

    fn nodes(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        let mut nodes = Vec::new();
        if let MaybeEncoded::Decoded(plan) = &self.request.plan {
            let _cannot_fail = plan.apply(|node| {
                nodes.push(node);
                Ok(TreeNodeRecursion::Continue)
            });
        }
        nodes
    }

    /// Empty metrics. A task that is never read sends none, and EXPLAIN ANALYZE would wait for them forever.
    fn no_metrics(&self) -> TaskMetrics {
        TaskMetrics {
            pre_order_plan_metrics: vec![MetricsSet::new(); self.nodes().len()],
            task_metrics: MetricsSet::new(),
        }
    }

    /// Waits for the last reply of a worker, and keeps the warnings among its metrics.
    async fn take_metrics(&self, replies: Replies) -> Result<TaskMetrics> {
        let last = replies.try_fold(self.no_metrics(), async |known, reply| match reply {
            WorkerToCoordinatorMsg::TaskMetrics(measured) => Ok(measured),
            _ => Ok(known),
        });
        let measured = last.await?;
        measured.pre_order_plan_metrics.iter().for_each(|node| warning::carry_over(node, &self.metrics));
        Ok(measured)
    }

    fn warn(&self, url: &Url, outcome: &str) {
        warning::record(&self.metrics, "", "lost_worker", &format!("the worker {url} was lost{outcome}"));
    }
}

struct Call {
    tasks: Tasks,
    worker: usize,
}

#[async_trait]
impl WorkerChannel for Call {
    /// Sends the task's plan. The query does not end until the returned stream does.
    async fn coordinator_channel(
        &mut self,
        headers: HeaderMap,
        request: SetPlanRequest,
        messages: BoxStream<'static, CoordinatorToWorkerMsg>,
        metrics: ExecutionPlanMetricsSet,
        context: &Arc<TaskContext>,
    ) -> Result<Replies> {
        let (channels, place) =
            (&self.tasks.channels, self.tasks.sent.get_or_insert(request.task_key, |_| SetOnce::new()));
        let (url, mut headers) = (channels.url(self.worker).clone(), channels.authorized(headers));
        settings::send(context.session_config().options(), &mut headers);
        let _first_call = place.set(Sent { request, headers, metrics, has_moved: false.into() });
        // `messages` ends when the query does. Forward it, or a failed call would drop it and lose that signal.
        let (forward, forwarded) = mpsc::unbounded();
        let query = SpawnedTask::spawn(messages.for_each(move |message| ready(_ = forward.unbounded_send(message))));
        let (sent, mut client) = (place.wait().await, channels.client(self.worker));
        let call = client.coordinator_channel(
            sent.headers.clone(),
            sent.request_for(&url),
            forwarded.boxed(),
            sent.metrics.clone(),
            context,
        );
        let replies = match call.await {
            Err(error) if !is_lost(&error) => return Err(explain(&url, error)),
            replies => replies,
        };
        let reply = async move {
            let sent = place.wait().await;
            match ready(replies).and_then(|replies| sent.take_metrics(replies)).await {
                Err(error) if is_lost(&error) => {
                    let _ended = query.await;
                    if !sent.has_moved.load(Relaxed) {
                        sent.warn(&url, ". No row is missing, but its warnings may be");
                    }
                    Ok(sent.no_metrics())
                }
                measured => measured.map_err(|error| explain(&url, error)),
            }
        };
        Ok(stream::once(reply).map_ok(WorkerToCoordinatorMsg::TaskMetrics).boxed())
    }

    /// Returns one stream, since every task has one partition.
    async fn execute_task(
        &mut self,
        headers: HeaderMap,
        request: ExecuteTaskRequest,
        metrics: ExecutionPlanMetricsSet,
        context: &Arc<TaskContext>,
    ) -> Result<Vec<Batches>> {
        let (channels, worker) = (self.tasks.channels.clone(), self.worker);
        let mut others = Vec::from_iter((1..channels.count()).map(|step| (worker + step) % channels.count()));
        // Vary the failover order, so that a lost worker's tasks spread over the others.
        let turn = request.task_key.task_number.checked_rem(others.len()).unwrap_or(0);
        others.rotate_left(turn);
        let sent = self.tasks.sent.get_or_insert(request.task_key, |_| SetOnce::new());
        let task = Arc::new(Task {
            headers: channels.authorized(headers),
            channels,
            request,
            metrics,
            context: context.clone(),
            sent,
        });
        let batches = task.rows_from(worker).await?;
        let attempts = Attempts { task, worker, batches, others, lost: Vec::new(), replay: Replay::default() };
        let batches = stream::try_unfold(attempts, async |mut attempts| {
            Ok(attempts.next().await?.map(|batch| (batch, attempts)))
        });
        Ok(vec![batches.boxed()])
    }

    async fn get_worker_info(&mut self, request: GetWorkerInfoRequest) -> Result<GetWorkerInfoResponse> {
        self.tasks.channels.client(self.worker).get_worker_info(request).await
    }
}

/// Everything needed to request a task's rows from any worker.
struct Task {
    channels: Channels,
    headers: HeaderMap,
    request: ExecuteTaskRequest,
    metrics: ExecutionPlanMetricsSet,
    context: Arc<TaskContext>,
    sent: Arc<SetOnce<Sent>>,
}

impl Task {
    /// Requests the rows from a `worker` that already has the plan.
    async fn rows_from(&self, worker: usize) -> Result<Batches> {
        let request = ExecuteTaskRequest { producer_head: self.request.producer_head.clone(), ..self.request };
        let mut client = self.channels.client(worker);
        let partitions =
            client.execute_task(self.headers.clone(), request, self.metrics.clone(), &self.context).await?;
        Ok(stream::iter(partitions).flatten().boxed())
    }

    /// Sends `worker` the plan, reads its rows, and then takes its warnings.
    async fn run_on(self: Arc<Self>, worker: usize) -> Result<Batches> {
        let (sent, (end, messages)) = (self.sent.wait().await, mpsc::unbounded());
        let (mut client, request) = (self.channels.client(worker), sent.request_for(self.channels.url(worker)));
        let call = client.coordinator_channel(
            sent.headers.clone(),
            request,
            messages.boxed(),
            sent.metrics.clone(),
            &self.context,
        );
        let (replies, rows) = (call.await?, self.rows_from(worker).await?);
        let warnings = async move {
            drop(end);
            self.sent.wait().await.take_metrics(replies).await.map(|_| stream::empty())
        };
        Ok(rows.chain(warnings.try_flatten_stream()).boxed())
    }
}

/// A task's rows, with failover to the next worker whenever one is lost.
struct Attempts {
    task: Arc<Task>,
    worker: usize,
    batches: Batches,
    /// Workers that have not been tried.
    others: Vec<usize>,
    /// Lost workers that have not been reported in a warning yet.
    lost: Vec<usize>,
    replay: Replay,
}

impl Attempts {
    async fn next(&mut self) -> Result<Option<RecordBatch>> {
        loop {
            let batch = match self.batches.try_next().await {
                Ok(batch) => batch,
                Err(error) => {
                    self.move_on(error).await?;
                    continue;
                }
            };
            for worker in std::mem::take(&mut self.lost) {
                let outcome = ", so the others took its profiles; check that it runs, and that both sides agree on TLS";
                self.task.sent.wait().await.warn(self.task.channels.url(worker), outcome);
            }
            match batch.map(|batch| self.replay.new_rows(batch)).transpose()? {
                Some(batch) if batch.num_rows() == 0 => {}
                Some(batch) => return Ok(Some(batch)),
                None => return self.replay.check_caught_up().map(|()| None),
            }
        }
    }

    async fn move_on(&mut self, error: DataFusionError) -> Result<()> {
        let url = self.task.channels.url(self.worker);
        if !is_lost(&error) {
            return Err(explain(url, error));
        }
        let sent = self.task.sent.wait().await;
        sent.has_moved.store(true, Relaxed);
        let Some(next) = self.others.pop() else { return Err(explain(url, error)) };
        if sent.nodes().iter().filter_map(|node| node.downcast_ref()).any(TaskScanExec::has_stale_share) {
            return exec_err!(
                "the worker {url} was lost while a profile that it read was being written; run the query again"
            );
        }
        self.lost.push(std::mem::replace(&mut self.worker, next));
        self.replay.start_over();
        self.batches = self.task.clone().run_on(next).try_flatten_stream().boxed();
        Ok(())
    }
}
