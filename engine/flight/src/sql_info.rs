//! What the server says about itself and its SQL.
//!
//! JDBC casts each value to the Java type that it expects: `i64` for sizes and `i32` for sets of flags.

use std::collections::BTreeMap;

use arrow_flight::sql::SqlInfo::*;
use arrow_flight::sql::metadata::{SqlInfoDataBuilder, XdbcTypeInfo, XdbcTypeInfoDataBuilder};
use arrow_flight::sql::{
    CommandGetSqlInfo, CommandGetXdbcTypeInfo, Nullable, Searchable, SqlInfo, SqlNullOrdering as NullOrder,
    SqlSupportedCaseSensitivity, SqlSupportedTransaction, XdbcDataType,
};
use datafusion::arrow::array::RecordBatch;
use perfql_engine::Session;
use tonic::Status;

use super::queries::Queries;
use perfql_engine::describe::functions;
use perfql_serving::read_only::MAX_STATEMENT_BYTES;

const TRUE: &[SqlInfo] = &[
    FlightSqlServerReadOnly,
    FlightSqlServerSql,
    FlightSqlServerCancel,
    SqlAllTablesAreSelectable,
    SqlSupportsColumnAliasing,
    SqlNullPlusNullIsNull,
    SqlSupportsTableCorrelationNames,
    SqlSupportsExpressionsInOrderBy,
    SqlSupportsOrderByUnrelated,
    SqlSupportsNonNullableColumns,
    SqlCatalogAtStart,
];

const FALSE: &[SqlInfo] = &[
    FlightSqlServerSubstrait,
    FlightSqlServerBulkIngestion,
    FlightSqlServerIngestTransactionsSupported,
    SqlDdlCatalog,
    SqlDdlSchema,
    SqlDdlTable,
    SqlSupportsDifferentTableCorrelationNames,
    SqlSupportsIntegrityEnhancementFacility,
    SqlSelectForUpdateSupported,
    SqlStoredProceduresSupported,
    SqlMaxRowSizeIncludesBlobs,
    SqlTransactionsSupported,
    SqlDataDefinitionCausesTransactionCommit,
    SqlDataDefinitionsInTransactionsIgnored,
    SqlBatchUpdatesSupported,
    SqlSavepointsSupported,
    SqlNamedParametersSupported,
    SqlLocatorsUpdateCopy,
    SqlStoredFunctionsUsingCallSyntaxSupported,
    // These work only in part: with a backslash, and in the shapes that can become a join.
    SqlSupportsLikeEscapeClause,
    SqlCorrelatedSubqueriesSupported,
];

/// Bit N stands for value N of the protocol's enum of that name.
const FLAGS: &[(SqlInfo, i32)] = &[
    (SqlSupportedGroupBy, 0b11),
    (SqlSupportedGrammar, 0b11),
    (SqlAnsi92SupportedLevel, 0b1),
    (SqlOuterJoinsSupportLevel, 0b110),
    (SqlSchemasSupportedActions, 0),
    (SqlCatalogsSupportedActions, 0),
    (SqlSupportedPositionedCommands, 0),
    (SqlSupportedSubqueries, 0b1111),
    (SqlSupportedUnions, 0b11),
    (SqlSupportedTransactionsIsolationLevels, 0b1),
    (SqlSupportedResultSetTypes, 0b10),
    (SqlSupportedConcurrenciesForResultSetUnspecified, 0),
    (SqlSupportedConcurrenciesForResultSetForwardOnly, 0b10),
    (SqlSupportedConcurrenciesForResultSetScrollSensitive, 0),
    (SqlSupportedConcurrenciesForResultSetScrollInsensitive, 0),
];

const TEXTS: &[(SqlInfo, &str)] = &[
    (FlightSqlServerName, "perfql"),
    (FlightSqlServerVersion, env!("CARGO_PKG_VERSION")),
    (FlightSqlServerArrowVersion, datafusion::arrow::ARROW_VERSION),
    (SqlIdentifierQuoteChar, "\""),
    (SqlSearchStringEscape, "\\"),
    (SqlExtraNameCharacters, ""),
    (SqlSchemaTerm, "schema"),
    (SqlProcedureTerm, "function"),
    (SqlCatalogTerm, "catalog"),
];

pub(super) fn facts(session: &Session, queries: &Queries, request: CommandGetSqlInfo) -> Result<RecordBatch, Status> {
    let mut facts = SqlInfoDataBuilder::new();
    // Older JDBC drivers fail on a fact that is missing. 0 means no limit.
    for limit in SqlMaxBinaryLiteralLength as u32..=SqlMaxUsernameLength as u32 {
        facts.append(limit, 0i64);
    }
    TRUE.iter().for_each(|&name| facts.append(name, true));
    FALSE.iter().for_each(|&name| facts.append(name, false));
    FLAGS.iter().for_each(|&(name, flags)| facts.append(name, flags));
    TEXTS.iter().for_each(|&(name, text)| facts.append(name, text));
    facts.append(SqlMaxStatementLength, MAX_STATEMENT_BYTES as i64);
    facts.append(SqlMaxStatements, queries.runner.max_running as i64);
    facts.append(SqlDefaultTransactionIsolation, 0i64);
    facts
        .append(FlightSqlServerStatementTimeout, i32::try_from(queries.runner.timeout.as_millis()).unwrap_or(i32::MAX));
    facts.append(FlightSqlServerTransaction, SqlSupportedTransaction::None as i32);
    facts.append(SqlIdentifierCase, SqlSupportedCaseSensitivity::SqlCaseSensitivityLowercase as i32);
    facts.append(SqlQuotedIdentifierCase, SqlSupportedCaseSensitivity::SqlCaseSensitivityUnknown as i32);
    facts.append(SqlNullOrdering, NullOrder::SqlNullsSortedAtEnd as i32);
    facts.append(SqlSupportsConvert, BTreeMap::<i32, Vec<i32>>::new());
    facts.append(SqlKeywords, &["EXCLUDE", "EXPLAIN", "ILIKE", "LIMIT", "QUALIFY", "SHOW"][..]);
    let functions = functions(session);
    for (name, section) in [
        (SqlNumericFunctions, "Math Functions"),
        (SqlStringFunctions, "String Functions"),
        (SqlDatetimeFunctions, "Time and Date Functions"),
        (SqlSystemFunctions, "Other Functions"),
    ] {
        let listed =
            functions.iter().filter(|(_, doc)| doc.as_ref().is_some_and(|doc| doc.doc_section.label == section));
        facts.append(name, listed.map(|(function, _)| function.clone()).collect::<Vec<_>>());
    }
    Ok(request.into_builder(&facts.build()?).build()?)
}

pub(super) fn types(request: CommandGetXdbcTypeInfo) -> Result<RecordBatch, Status> {
    use XdbcDataType::*;
    let mut types = XdbcTypeInfoDataBuilder::new();
    for (name, data_type, digits, prefix) in [
        ("BOOLEAN", XdbcBit, None, None),
        ("TINYINT", XdbcTinyint, Some(3), None),
        ("SMALLINT", XdbcSmallint, Some(5), None),
        ("INT", XdbcInteger, Some(10), None),
        ("BIGINT", XdbcBigint, Some(19), None),
        ("BIGINT UNSIGNED", XdbcBigint, Some(20), None),
        ("DECIMAL", XdbcDecimal, Some(38), None),
        ("REAL", XdbcReal, Some(7), None),
        ("DOUBLE", XdbcDouble, Some(15), None),
        ("TEXT", XdbcVarchar, None, Some("'")),
        ("BYTEA", XdbcVarbinary, None, Some("X'")),
        ("DATE", XdbcDate, None, Some("DATE '")),
        ("TIME", XdbcTime, None, Some("TIME '")),
        ("TIMESTAMP", XdbcTimestamp, None, Some("TIMESTAMP '")),
    ] {
        types.append(XdbcTypeInfo {
            type_name: name.into(),
            data_type,
            sql_data_type: data_type,
            column_size: digits,
            num_prec_radix: digits.map(|_| 10),
            unsigned_attribute: digits.map(|_| name.ends_with("UNSIGNED")),
            literal_prefix: prefix.map(Into::into),
            literal_suffix: prefix.map(|_| "'".into()),
            nullable: Nullable::NullabilityNullable,
            case_sensitive: data_type == XdbcVarchar,
            searchable: if data_type == XdbcVarchar { Searchable::Full } else { Searchable::Basic },
            ..XdbcTypeInfo::default()
        });
    }
    Ok(types.build()?.record_batch(request.data_type)?)
}
