//! The operator behind `call_tree()` and flame graphs. It merges the rows of `stack_nodes` by name, and adds weights.
//!
//! ```sql
//! _fold_stacks((NODES), (WEIGHTS), (SETTINGS))    -- a row for each distinct list of names
//! _merge_stacks((NODES), (WEIGHTS), (SETTINGS))   -- a row for each node
//! ```
//!
//! | Query | Columns |
//! |---|---|
//! | NODES | `node_id`, `parent_id`, and `names`: a name, or a list of them, innermost first |
//! | WEIGHTS | `stack_id`; up to three numbers; frames to put outside the stack (`base_1`, `base_2` and so on) and inside it (`leaf`); and texts, for each of whose values there is a tree |
//! | SETTINGS | Any of those texts, and of the columns below. A tree gives no rows unless a row here matches it |
//!
//! | Setting | Meaning |
//! |---|---|
//! | `direction`, `root`, `under` | As in `call_tree` |
//! | `offsets` | As in `call_tree`. Only the first row's counts |
//! | `min_percent`, `levels` | The tree is cut at smaller nodes, and after so many levels. A stack ends where it is cut |
//! | `heaviest` | Only so many stacks, and their ties |
//!
//! The operator reads only rows, never a profile, so its inputs may be filtered and may come from workers.

mod exec;
mod gather;
mod node;
mod output;
mod settings;
mod shape;

pub(crate) use exec::MergeStacksPlanner;
pub(crate) use node::{MergeStacks, MergeStacksSyntax};
