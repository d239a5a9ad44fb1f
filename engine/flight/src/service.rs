//! The calls of Flight SQL, and where each one goes.

use std::sync::Arc;

use arrow_flight::flight_service_server::FlightService;
use arrow_flight::sql::{
    ActionCancelQueryRequest, ActionCancelQueryResult, ActionClosePreparedStatementRequest,
    ActionCreatePreparedStatementRequest, ActionCreatePreparedStatementResult, Any, Command,
    DoPutPreparedStatementResult, ProstMessageExt, TicketStatementQuery,
};
use arrow_flight::{
    Action, ActionType, CancelFlightInfoRequest, CancelFlightInfoResult, CancelStatus, Criteria, Empty, FlightData,
    FlightDescriptor, FlightEndpoint, FlightInfo, HandshakeRequest, HandshakeResponse, PollInfo, PutResult,
    SchemaResult, Ticket,
};
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{Schema, SchemaRef};
use futures::StreamExt;
use futures::future::BoxFuture;
use futures::stream::{self, BoxStream};
use perfql_engine::{Session, Token};
use perfql_serving::{Remote, read_only, status};
use prost::Message;
use prost::bytes::Bytes;
use tonic::{Request, Response, Status, Streaming};

use super::encoding::{Messages, encode, wants_decimals};
use super::parameters::only_row;
use super::prepared::PreparedStatements;
use super::queries::{Peer, Queries, random_id};
use super::statement::BoundStatement;
use super::{catalog, keys, sql_info};

const ACTIONS: [(&str, &str); 7] = [
    ("CreatePreparedStatement", "Prepares a statement."),
    ("ClosePreparedStatement", "Closes a prepared statement."),
    ("CancelFlightInfo", "Cancels a query."),
    ("CancelQuery", "Cancels a query, in the older way."),
    ("GetSessionOptions", "Gives none."),
    ("SetSessionOptions", "Is accepted and changes nothing: there is one catalog."),
    ("CloseSession", "Is accepted: the server keeps no session."),
];

type Reply<T> = Result<Response<T>, Status>;
type Items<T> = BoxStream<'static, Result<T, Status>>;

pub(super) struct Service {
    pub session: Session,
    pub queries: Queries,
    pub prepared: PreparedStatements,
    pub token: Option<Token>,
}

/// What a descriptor or a ticket asks for.
enum Subject {
    Statement(BoundStatement),
    /// Metadata, which is small enough to make twice: for its schema, and for its rows.
    Listing(RecordBatch),
}

/// A call's client and options.
#[derive(Clone, Copy)]
struct Caller {
    peer: Peer,
    wants_decimals: bool,
}

impl Caller {
    fn of<T>(request: &Request<T>) -> Result<Caller, Status> {
        let peer = request.extensions().get::<Remote>().and_then(|remote| remote.addresses.remote_addr);
        Ok(Caller { peer, wants_decimals: wants_decimals(request.metadata())? })
    }
}

impl Service {
    async fn subject(&self, command: &[u8], Caller { peer, wants_decimals }: Caller) -> Result<Subject, Status> {
        let statement = match decode_command(command)? {
            Command::CommandStatementQuery(query) => BoundStatement::new(query.query, wants_decimals),
            Command::CommandPreparedStatementQuery(query) => self.prepared.get(&query.prepared_statement_handle)?,
            Command::TicketStatementQuery(ticket) => decode(&ticket.statement_handle)?,
            other => return self.listing(other, wants_decimals).await.map(Subject::Listing),
        };
        if statement.shows_warnings() {
            return self.queries.last_warnings(peer).map(Subject::Listing);
        }
        Ok(Subject::Statement(statement))
    }

    async fn listing(&self, command: Command, wants_decimals: bool) -> Result<RecordBatch, Status> {
        let session = &self.session;
        match command {
            Command::CommandGetCatalogs(request) => catalog::catalogs(session, request),
            Command::CommandGetDbSchemas(request) => catalog::schemas(session, request),
            Command::CommandGetTables(request) => {
                self.queries.runner.run(catalog::tables(session.clone(), request, wants_decimals)).await
            }
            Command::CommandGetTableTypes(request) => catalog::table_types(request),
            Command::CommandGetXdbcTypeInfo(request) => sql_info::types(request),
            Command::CommandGetSqlInfo(request) => sql_info::facts(session, &self.queries, request),
            Command::CommandGetPrimaryKeys(request) => keys::primary(session, &request),
            Command::CommandGetImportedKeys(request) => {
                keys::foreign(session, None, Some((request.catalog, request.db_schema, request.table)))
            }
            Command::CommandGetExportedKeys(request) => {
                keys::foreign(session, Some((request.catalog, request.db_schema, request.table)), None)
            }
            Command::CommandGetCrossReference(request) => keys::foreign(
                session,
                Some((request.pk_catalog, request.pk_db_schema, request.pk_table)),
                Some((request.fk_catalog, request.fk_db_schema, request.fk_table)),
            ),
            other => Err(Status::unimplemented(format!("this server does not answer {}", other.type_url()))),
        }
    }

    async fn flight_info(&self, descriptor: FlightDescriptor, caller: Caller) -> Result<FlightInfo, Status> {
        let (schema, ticket) = match self.subject(&descriptor.cmd, caller).await? {
            Subject::Listing(rows) => (rows.schema(), descriptor.cmd.clone()),
            Subject::Statement(statement) => {
                let statement = BoundStatement { id: random_id(), ..statement };
                let ticket = TicketStatementQuery { statement_handle: statement.encode_to_vec().into() };
                let session = self.session.clone();
                let planning = self.queries.runner.run(async move { Ok(statement.plan(&session).await?.1) });
                (planning.await.inspect_err(|error| self.queries.log(caller.peer, error.message()))?, pack(&ticket))
            }
        };
        // An endpoint without a location is fetched on the same connection, whatever name the server goes by.
        let info = FlightInfo::new().try_with_schema(&schema).map_err(status)?.with_descriptor(descriptor);
        Ok(info.with_endpoint(FlightEndpoint::new().with_ticket(Ticket::new(ticket))))
    }

    async fn describe(&self, statement: BoundStatement, peer: Peer) -> Result<(SchemaRef, SchemaRef), Status> {
        if statement.shows_warnings() {
            return Ok((self.queries.last_warnings(peer)?.schema(), Arc::new(Schema::empty())));
        }
        let session = self.session.clone();
        let planning = self.queries.runner.run(async move { statement.describe(&session).await });
        planning.await.inspect_err(|error| self.queries.log(peer, error.message()))
    }

    async fn prepare(
        &self,
        sql: String,
        Caller { peer, wants_decimals }: Caller,
    ) -> Result<ActionCreatePreparedStatementResult, Status> {
        let statement = BoundStatement::new(sql, wants_decimals);
        let (rows, parameters) = self.describe(statement.clone(), peer).await?;
        Ok(ActionCreatePreparedStatementResult {
            dataset_schema: schema_bytes(&rows)?,
            parameter_schema: schema_bytes(&parameters)?,
            prepared_statement_handle: self.prepared.insert(peer, statement)?,
        })
    }

    fn cancel(&self, info: Option<FlightInfo>) -> Result<CancelStatus, Status> {
        let ticket = info.and_then(|info| info.endpoint.into_iter().next()?.ticket);
        let Command::TicketStatementQuery(ticket) = decode_command(&ticket.unwrap_or_default().ticket)? else {
            return Ok(CancelStatus::NotCancellable);
        };
        self.queries.cancel(&decode::<BoundStatement>(&ticket.statement_handle)?.id);
        Ok(CancelStatus::Cancelled)
    }
}

impl Service {
    /// The login has been checked, like any call's. Drivers want a bearer token back even if none is needed.
    async fn handshake(&self, _: Request<Streaming<HandshakeRequest>>) -> Reply<Items<HandshakeResponse>> {
        let bearer = format!("Bearer {}", self.token.as_ref().map_or("none", Token::reveal));
        let mut reply = items([HandshakeResponse::default()])?;
        reply.metadata_mut().insert("authorization", bearer.parse().map_err(|_| Status::internal("a bad token"))?);
        Ok(reply)
    }

    async fn get_flight_info(&self, request: Request<FlightDescriptor>) -> Reply<FlightInfo> {
        let caller = Caller::of(&request)?;
        self.flight_info(request.into_inner(), caller).await.map(Response::new)
    }

    async fn poll_flight_info(&self, request: Request<FlightDescriptor>) -> Reply<PollInfo> {
        Ok(self.get_flight_info(request).await?.map(|info| PollInfo::new().with_info(info)))
    }

    async fn get_schema(&self, request: Request<FlightDescriptor>) -> Reply<SchemaResult> {
        let caller = Caller::of(&request)?;
        let schema = match self.subject(&request.get_ref().cmd, caller).await? {
            Subject::Listing(rows) => rows.schema(),
            Subject::Statement(statement) => self.describe(statement, caller.peer).await?.0,
        };
        Ok(Response::new(SchemaResult { schema: schema_bytes(&schema)? }))
    }

    async fn do_get(&self, request: Request<Ticket>) -> Reply<Messages> {
        let caller = Caller::of(&request)?;
        Ok(Response::new(match self.subject(&request.get_ref().ticket, caller).await? {
            Subject::Listing(rows) => encode(rows.schema(), stream::iter([Ok(rows)])),
            Subject::Statement(mut statement) => {
                if statement.id.is_empty() {
                    statement.id = random_id();
                }
                self.queries.stream(self.session.clone(), statement, caller.peer)?
            }
        }))
    }

    async fn do_put(&self, request: Request<Streaming<FlightData>>) -> Reply<Items<PutResult>> {
        let mut messages = request.into_inner();
        let first = messages.message().await?.unwrap_or_default();
        let command = decode_command(&first.flight_descriptor.clone().unwrap_or_default().cmd)?;
        let Command::CommandPreparedStatementQuery(query) = command else { return Err(read_only::refusal()) };
        if let Some(row) = only_row(stream::iter([Ok(first)]).chain(messages).boxed()).await? {
            self.prepared.bind(&query.prepared_statement_handle, &row)?;
        }
        let result = DoPutPreparedStatementResult { prepared_statement_handle: Some(query.prepared_statement_handle) };
        items([PutResult { app_metadata: result.encode_to_vec().into() }])
    }

    async fn do_action(&self, request: Request<Action>) -> Reply<Items<arrow_flight::Result>> {
        let (caller, Action { r#type: name, body }) = (Caller::of(&request)?, request.into_inner());
        let body = match name.as_str() {
            "CreatePreparedStatement" => {
                pack(&self.prepare(unpack::<ActionCreatePreparedStatementRequest>(&body)?.query, caller).await?)
            }
            "ClosePreparedStatement" => {
                self.prepared.close(&unpack::<ActionClosePreparedStatementRequest>(&body)?.prepared_statement_handle);
                return items([]);
            }
            "CancelFlightInfo" => {
                let outcome = self.cancel(decode::<CancelFlightInfoRequest>(&body)?.info)?;
                CancelFlightInfoResult::new(outcome).encode_to_vec().into()
            }
            "CancelQuery" => {
                let outcome = self.cancel(Some(decode(&unpack::<ActionCancelQueryRequest>(&body)?.info)?))?;
                pack(&ActionCancelQueryResult { result: outcome.into() })
            }
            "SetSessionOptions" | "GetSessionOptions" => Bytes::new(),
            "CloseSession" => CloseSessionResult { status: SESSION_CLOSED }.encode_to_vec().into(),
            _ => {
                return Err(Status::unimplemented(
                    "this read-only server has no such action; ListActions has those it has",
                ));
            }
        };
        items([arrow_flight::Result { body }])
    }

    async fn list_actions(&self, _: Request<Empty>) -> Reply<Items<ActionType>> {
        items(ACTIONS.map(|(name, description)| ActionType { r#type: name.into(), description: description.into() }))
    }

    async fn list_flights(&self, _: Request<Criteria>) -> Reply<Items<FlightInfo>> {
        items([])
    }

    async fn do_exchange(&self, _: Request<Streaming<FlightData>>) -> Reply<Messages> {
        Err(read_only::refusal())
    }
}

/// Forwards each call to the method of its name above. Under `#[async_trait]`'s lifetime bounds the compiler proves
/// `Send` for all of DataFusion's syntax tree anew in each method, which takes it a minute.
macro_rules! forward {
    ($($call:ident($request:ty) -> $reply:ty;)*) => {$(
        fn $call<'a, 'future>(&'a self, request: Request<$request>) -> BoxFuture<'future, Reply<$reply>>
        where
            'a: 'future,
            Self: 'future,
        {
            fn boxed(service: &Service, request: Request<$request>) -> BoxFuture<'_, Reply<$reply>> {
                Box::pin(service.$call(request))
            }
            boxed(self, request)
        }
    )*};
}

impl FlightService for Service {
    type HandshakeStream = Items<HandshakeResponse>;
    type ListFlightsStream = Items<FlightInfo>;
    type DoGetStream = Messages;
    type DoPutStream = Items<PutResult>;
    type DoExchangeStream = Messages;
    type DoActionStream = Items<arrow_flight::Result>;
    type ListActionsStream = Items<ActionType>;

    forward! {
        handshake(Streaming<HandshakeRequest>) -> Items<HandshakeResponse>;
        get_flight_info(FlightDescriptor) -> FlightInfo;
        poll_flight_info(FlightDescriptor) -> PollInfo;
        get_schema(FlightDescriptor) -> SchemaResult;
        do_get(Ticket) -> Messages;
        do_put(Streaming<FlightData>) -> Items<PutResult>;
        do_action(Action) -> Items<arrow_flight::Result>;
        list_actions(Empty) -> Items<ActionType>;
        list_flights(Criteria) -> Items<FlightInfo>;
        do_exchange(Streaming<FlightData>) -> Messages;
    }
}

/// arrow-flight lacks the messages of sessions.
#[derive(Message)]
struct CloseSessionResult {
    #[prost(int32, tag = 1)]
    status: i32,
}

const SESSION_CLOSED: i32 = 1;

fn items<T: Send + 'static, const N: usize>(items: [T; N]) -> Reply<Items<T>> {
    Ok(Response::new(stream::iter(items.map(Ok)).boxed()))
}

fn not_flight_sql(cause: impl std::fmt::Display) -> Status {
    Status::invalid_argument(format!("this is no Flight SQL request; connect with a Flight SQL driver ({cause})"))
}

fn decode<T: Message + Default>(bytes: &[u8]) -> Result<T, Status> {
    T::decode(bytes).map_err(not_flight_sql)
}

fn decode_command(bytes: &[u8]) -> Result<Command, Status> {
    Command::try_from(decode::<Any>(bytes)?).map_err(not_flight_sql)
}

fn unpack<T: ProstMessageExt>(bytes: &[u8]) -> Result<T, Status> {
    decode::<Any>(bytes)?
        .unpack()
        .map_err(not_flight_sql)?
        .ok_or_else(|| not_flight_sql("the body is of another action"))
}

fn pack(message: &impl ProstMessageExt) -> Bytes {
    message.as_any().encode_to_vec().into()
}

fn schema_bytes(schema: &Schema) -> Result<Bytes, Status> {
    Ok(FlightInfo::new().try_with_schema(schema).map_err(status)?.schema)
}
