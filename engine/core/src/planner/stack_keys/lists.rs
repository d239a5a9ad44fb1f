//! From a stack's key back to its list of names, to its place in the order of those lists, or to whether it has a name.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, OnceLock};

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Int64Array, ListArray, UInt32Array, new_empty_array,
};
use datafusion::arrow::buffer::OffsetBuffer;
use datafusion::arrow::compute::{interleave, take};
use datafusion::arrow::datatypes::{DataType, Field, Int64Type};
use datafusion::common::{Result, exec_err};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use itertools::Itertools;
use parking_lot::{Mutex, RwLock};
use perfql_profile::resolve::Detail;
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::cell::list_of;
use crate::error::Error;
use crate::profile::{Profile, ProfileHandle};

/// A profile, and whether its stacks are named with inlined frames (`Detail::Source`) or without.
type Source<P> = (Arc<P>, Detail);

/// The stacks of one query.
pub(super) struct StackLists {
    known: RwLock<Known>,
    /// Ranks and searches are of all stacks at once, so they are only worth it with one source.
    only_source: Option<Source<ProfileHandle>>,
    ranks: OnceLock<FxHashMap<i64, u32>>,
}

struct Known {
    unread: Vec<Source<ProfileHandle>>,
    sources: Vec<Source<Profile>>,
    /// An index into `sources`, and a node there.
    by_key: FxHashMap<i64, (u32, u32)>,
}

impl Known {
    /// Reads the keys of one more source: if it can, of one that a scan has worked them out for already.
    fn read_more(&mut self) -> Result<()> {
        let is_ready =
            |(handle, detail): &Source<ProfileHandle>| handle.if_open().is_some_and(|it| it.has_stack_keys(*detail));
        if self.unread.is_empty() {
            return exec_err!("a profile changed while the query read it; run the query again");
        }
        let (handle, detail) = self.unread.swap_remove(self.unread.iter().position(is_ready).unwrap_or(0));
        let (profile, source) = (handle.get().map_err(Error::File)?, self.sources.len() as u32);
        let (keys, stacks) = (profile.stack_keys(detail)?, profile.stacks().map_err(Error::File)?);
        self.by_key.extend(stacks.sampled.iter().map(|&node| (keys[node as usize].id(), (source, node))));
        self.sources.push((profile, detail));
        Ok(())
    }
}

/// The numbers of a stack's frames, innermost first.
fn frames_of((profile, detail): &Source<Profile>) -> Result<impl Fn(u32, &mut Vec<u32>) + Sync> {
    let (stacks, frames) = (profile.stacks().map_err(Error::File)?, profile.stack_frames(*detail)?);
    Ok(move |node, numbers: &mut Vec<u32>| stacks.path(node).for_each(|location| numbers.extend(frames.of(location))))
}

impl StackLists {
    pub fn new(profiles: Vec<Arc<ProfileHandle>>, details: impl Iterator<Item = Detail>) -> StackLists {
        let unread = details.cartesian_product(profiles).map(|(detail, profile)| (profile, detail)).collect_vec();
        let only_source = unread.iter().exactly_one().ok().cloned();
        let known = RwLock::new(Known { unread, sources: Vec::new(), by_key: FxHashMap::default() });
        StackLists { known, only_source, ranks: OnceLock::new() }
    }

    pub fn list_of(self: &Arc<Self>, key: Expr) -> Expr {
        self.call("stack_of".into(), list_of(DataType::Utf8View), Box::new(StackLists::lists), key)
    }

    pub fn rank_of(self: &Arc<Self>, key: Expr) -> Option<Expr> {
        self.only_source.as_ref()?;
        Some(self.call("stack_rank".into(), DataType::Int64, Box::new(StackLists::ranks), key))
    }

    /// `array_has(stack, name)`, from one pass over the call tree and with no list.
    pub fn has_name(self: &Arc<Self>, key: Expr, name: &str) -> Option<Expr> {
        let (source, sought, found) = (self.only_source.clone()?, name.to_owned(), Mutex::new(None));
        let search = move |_: &StackLists, keys: &ArrayRef| {
            let mut found = found.lock();
            let with_name = match &*found {
                Some(keys) => Arc::clone(keys),
                None => found.insert(Arc::new(keys_with_name(&source, &sought)?)).clone(),
            };
            drop(found);
            Ok(Arc::new(BooleanArray::from_unary(keys.as_primitive::<Int64Type>(), |key| with_name.contains(&key)))
                as _)
        };
        Some(self.call(format!("stack_has[{name}]"), DataType::Boolean, Box::new(search), key))
    }

    fn call(self: &Arc<Self>, name: String, result: DataType, run: Lookup, key: Expr) -> Expr {
        let signature = Signature::any(1, Volatility::Immutable);
        ScalarUDF::from(ByKey { name, signature, result, lists: self.clone(), run }).call(vec![key])
    }

    pub fn lists(&self, keys: &ArrayRef) -> Result<ArrayRef> {
        let keys = keys.as_primitive::<Int64Type>();
        let (known, places) = loop {
            let known = self.known.read();
            let place = |key: Option<i64>| key.map_or(Some(None), |key| known.by_key.get(&key).copied().map(Some));
            if let Some(places) = keys.iter().map(place).collect::<Option<Vec<_>>>() {
                break (known, places);
            }
            let count = known.sources.len();
            drop(known);
            let mut known = self.known.write();
            if known.sources.len() == count {
                known.read_more()?;
            }
        };
        let readers: Vec<_> = known.sources.iter().map(frames_of).try_collect()?;
        let labels = known.sources.iter().map(|(profile, detail)| Ok(profile.stack_frames(*detail)?.label().as_ref()));
        let labels = labels.collect::<Result<Vec<&dyn Array>>>()?;
        let (mut frames, mut sources, mut ends) = (Vec::new(), Vec::new(), vec![0]);
        for place in places {
            if let Some((source, node)) = place {
                readers[source as usize](node, &mut frames);
                sources.resize(if labels.len() > 1 { frames.len() } else { 0 }, source as usize);
            }
            ends.push(frames.len() as i32);
        }
        let names = match labels[..] {
            [] => new_empty_array(&DataType::Utf8View),
            [labels] => take(labels, &UInt32Array::from(frames), None)?,
            _ => interleave(&labels, &sources.into_iter().zip(frames.into_iter().map(|it| it as usize)).collect_vec())?,
        };
        let item = Arc::new(Field::new_list_field(DataType::Utf8View, true));
        Ok(Arc::new(ListArray::new(item, OffsetBuffer::new(ends.into()), names, keys.nulls().cloned())))
    }

    fn ranks(&self, keys: &ArrayRef) -> Result<ArrayRef> {
        if self.ranks.get().is_none() && keys.null_count() < keys.len() {
            let mut known = self.known.write();
            if known.sources.is_empty() {
                known.read_more()?;
            }
            if self.ranks.get().is_none() {
                _ = self.ranks.set(rank_all(&known)?);
            }
        }
        let rank = |key: Option<i64>| self.ranks.get()?.get(&key?).map(|&rank| i64::from(rank));
        Ok(Arc::new(Int64Array::from_iter(keys.as_primitive::<Int64Type>().iter().map(rank))))
    }
}

/// Sorts the stacks by the ranks of their names.
fn rank_all(known: &Known) -> Result<FxHashMap<i64, u32>> {
    let source @ (profile, detail) = &known.sources[0];
    let (labels, add_frames) = (profile.stack_frames(*detail)?.label().as_string_view(), frames_of(source)?);
    let names = labels.iter().collect::<FxHashSet<_>>().into_iter().sorted_unstable();
    let name_ranks: FxHashMap<_, u32> = names.zip(0..).collect();
    let frame_ranks = labels.iter().map(|name| name_ranks[&name]).collect_vec();
    let (mut stacks, mut ranks) = (known.by_key.iter().map(|(&key, &(_, node))| (node, key)).collect_vec(), Vec::new());
    stacks.sort_unstable();
    let ends = stacks.iter().map(|&(node, _)| {
        add_frames(node, &mut ranks);
        ranks.len()
    });
    let ends = std::iter::once(0).chain(ends).collect_vec();
    ranks.iter_mut().for_each(|frame| *frame = frame_ranks[*frame as usize]);
    let lists = ends.windows(2).map(|ends| &ranks[ends[0]..ends[1]]);
    // The first two names mostly decide, and then no list is read.
    let head = |list: &[u32]| [0, 1].map(|at| list.get(at).map_or(0, |rank| rank + 1));
    let mut sorted = lists.zip(stacks).map(|(list, (_, key))| (head(list), list, key)).collect_vec();
    sorted.par_sort_unstable();
    Ok(sorted.into_iter().map(|(.., key)| key).zip(0..).collect())
}

/// The keys of the sampled stacks that have a frame called `name`.
fn keys_with_name((handle, detail): &Source<ProfileHandle>, name: &str) -> Result<FxHashSet<i64>> {
    let profile = handle.get().map_err(Error::File)?;
    let (stacks, frames) = (profile.stacks().map_err(Error::File)?, profile.stack_frames(*detail)?);
    let is_named = frames.label().as_string_view().iter().map(|label| label == Some(name)).collect_vec();
    let mut has_name = vec![false; stacks.tree.node_count()];
    for number in 1..has_name.len() {
        let node = stacks.tree.node(number as u32);
        has_name[number] = has_name[node.parent as usize] || frames.of(node.frame).any(|it| is_named[it as usize]);
    }
    let keys = profile.stack_keys(*detail)?;
    Ok(stacks.sampled.iter().filter(|&&node| has_name[node as usize]).map(|&node| keys[node as usize].id()).collect())
}

type Lookup = Box<dyn Fn(&StackLists, &ArrayRef) -> Result<ArrayRef> + Send + Sync>;

struct ByKey {
    name: String,
    signature: Signature,
    result: DataType,
    lists: Arc<StackLists>,
    run: Lookup,
}

impl ScalarUDFImpl for ByKey {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.result.clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        Ok((self.run)(&self.lists, &call.args[0].to_array(call.number_rows)?)?.into())
    }
}

impl fmt::Debug for ByKey {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.name)
    }
}

impl PartialEq for ByKey {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for ByKey {}

impl Hash for ByKey {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}
