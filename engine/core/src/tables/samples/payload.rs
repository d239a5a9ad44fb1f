//! What a sample carries beyond its address: memory accesses and tracepoint fields.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayBuilder, ArrayRef, Int64Builder, MapBuilder, StringBuilder, StringViewBuilder,
};
use perfql_perfdata::Attr;
use perfql_perfdata::attr::{field, kind};
use perfql_perfdata::body::Mmap;
use perfql_perfdata::tracepoint::{Format, Value};

use super::Row;
use crate::cell::Address;
use crate::scan::{Columns, Facets};
use perfql_profile::resolve::MappedAddress;

pub(super) fn add<'a>(columns: &mut Columns<'a, Row<'a>>) {
    let known = |word: Option<u64>| word.filter(|&word| word != 0);
    columns
        .needing(Facets::RECORD)
        .add("addr", "The data address.", |row| row.sample.sample.addr().map(Address))
        .needing(Facets::RECORD | Facets::DATA_ADDRESS)
        .add("data_symbol", "The variable that holds addr.", |row| row.data.as_ref()?.name())
        .add("data_symbol_offset", "Bytes from the start of that variable to addr.", |row| {
            row.data.as_ref()?.symbol_offset()
        })
        .add("data_dso", "The short name of the object or memory that holds addr.", |row| {
            Some(mapped_data(row)?.object.name.as_str())
        })
        .add("data_dso_offset", "The file offset of addr; in other memory, addr itself.", |row| {
            Some(Address(mapped_data(row)?.offset))
        })
        .add("data_mode", "Whose memory holds addr: user or kernel.", |row| {
            Some(if mapped_data(row)?.mapping.pid.is_some() { "user" } else { "kernel" })
        })
        .add("data_shared", "Whether addr lies in a shared mapping.", |row| {
            Some(mapped_data(row)?.mapping.flags & Mmap::MAP_SHARED != 0)
        })
        .needing(Facets::RECORD | Facets::TAIL)
        .add("phys_addr", "The physical data address.", move |row| known(row.tail.as_ref()?.phys_addr).map(Address))
        .add("data_src", "Where the data came from, as raw bits. mem_level() and related functions decode it.", |row| {
            row.tail.as_ref()?.data_src.map(Address)
        })
        .add("weight", "The cost of the access, usually its latency in cycles.", |row| {
            let weight = row.tail.as_ref()?.weight?;
            Some(if has_weight_struct(row) { weight & 0xffff_ffff } else { weight })
        })
        .add("weight2", "The instruction's latency in cycles.", |row| weight_part(row, 32))
        .add("weight3", "The retire latency (x86) or pipeline cycles (PowerPC).", |row| weight_part(row, 48))
        .add("transaction", "The state of a hardware transaction, as raw bits.", |row| {
            row.tail.as_ref()?.transaction.map(Address)
        })
        .add("data_page_size", "The size in bytes of the page that holds addr.", move |row| {
            known(row.tail.as_ref()?.data_page_size)
        })
        .add("code_page_size", "The size in bytes of the page that holds ip.", move |row| {
            known(row.tail.as_ref()?.code_page_size)
        })
        .add("cgroup_id", "The cgroup's id.", move |row| known(row.tail.as_ref()?.cgroup))
        .array(
            "fields",
            "A tracepoint's fields as text: fields['next_comm'].",
            text_fields(&[]).data_type().clone(),
            text_fields,
        )
        .array(
            "int_fields",
            "Its integer fields: int_fields['next_pid']. A u64 keeps its bits.",
            int_fields(&[]).data_type().clone(),
            int_fields,
        )
        .add("trace", "A tracepoint's payload, printed by its own format.", |row| {
            tracepoint(row).map(|(format, raw)| format.print(raw))
        });
}

fn attr<'a>(row: &Row<'a>) -> &'a Attr {
    &row.parts.profile.header().events[row.sample.sampled_event].attr
}

fn mapped_data<'a>(row: &Row<'a>) -> Option<MappedAddress<'a>> {
    row.data.as_ref()?.mapped
}

fn has_weight_struct(row: &Row) -> bool {
    attr(row).samples(field::WEIGHT_STRUCT)
}

fn weight_part(row: &Row, shift: u32) -> Option<u16> {
    row.tail.as_ref()?.weight.filter(|_| has_weight_struct(row)).map(|weight| (weight >> shift) as u16)
}

fn tracepoint<'a>(row: &Row<'a>) -> Option<(&'a Format, &'a [u8])> {
    let attr = Some(attr(row)).filter(|attr| attr.kind == kind::TRACEPOINT)?;
    row.parts.profile.header().tracing.as_ref()?.format(attr.config).zip(row.tail.as_ref()?.raw)
}

/// Builds a map of tracepoint fields. `append` adds a value and returns true, or returns false to omit the field.
fn field_map<B: ArrayBuilder>(rows: &[Row], values: B, append: impl Fn(&mut B, Value) -> bool) -> ArrayRef {
    // Keys must be Utf8, because `fields['name']` compares them with a Utf8 literal without casting.
    let mut map = MapBuilder::new(None, StringBuilder::new(), values);
    for row in rows {
        let payload = tracepoint(row);
        for (field, raw) in payload.iter().flat_map(|(format, raw)| format.fields.iter().map(move |field| (field, raw)))
        {
            if field.value(raw).is_some_and(|value| append(map.values(), value)) {
                map.keys().append_value(&field.name);
            }
        }
        map.append(payload.is_some()).expect("a key was added with each value");
    }
    Arc::new(map.finish())
}

fn text_fields(rows: &[Row]) -> ArrayRef {
    field_map(rows, StringViewBuilder::new(), |texts, value| {
        texts.append_value(value.to_string());
        true
    })
}

fn int_fields(rows: &[Row]) -> ArrayRef {
    field_map(rows, Int64Builder::new(), |integers, value| {
        let Value::Integer(integer) = value else { return false };
        integers.append_value(integer as i64);
        true
    })
}
