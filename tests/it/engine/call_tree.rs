//! `call_tree` and `stack_nodes`, against the same sums over each sample's own list of names.

use std::collections::{BTreeMap, HashMap};

use itertools::Itertools;
use perfql_tests::{Db, Event, Profile, Program, Scratch};

use super::frame_totals::tangled;

/// Self and total, by the names that lead to a node.
type Tree = BTreeMap<Vec<String>, [u64; 2]>;

fn from_call_tree(db: &Db, arguments: &str) -> Tree {
    let (mut paths, mut tree) = (HashMap::from([("NULL".to_owned(), Vec::new())]), Tree::new());
    let sql = format!("SELECT node_id, parent_id, name, depth, self, total FROM call_tree({arguments})");
    for row in db.query(&sql).rows {
        let path = [&paths[&row[1]][..], &row[2..3]].concat();
        assert_eq!(row[3], (path.len() - 1).to_string());
        assert_eq!(tree.insert(path.clone(), [&row[4], &row[5]].map(|it| it.parse().unwrap())), None);
        assert_eq!(paths.insert(row[0].clone(), path), None);
    }
    tree
}

/// `sql` gives a stack, innermost first, and a weight. `path_of` picks the part that counts, in the tree's order.
fn from_stacks(db: &Db, sql: &str, path_of: impl Fn(Vec<String>) -> Vec<String>) -> Tree {
    let mut tree = Tree::new();
    for row in db.query(sql).rows {
        let (path, weight) = (path_of(row[0].split(';').map(String::from).collect()), row[1].parse::<u64>().unwrap());
        for length in 1..=path.len() {
            let [own, total] = tree.entry(path[..length].to_vec()).or_default();
            *own += if length == path.len() { weight } else { 0 };
            *total += weight;
        }
    }
    assert!(tree.len() > 20, "{sql}");
    tree
}

fn stacks(column: &str, weight: &str, test: &str) -> String {
    format!("SELECT coalesce(array_to_string({column}, ';'), '[unknown]'), {weight} FROM samples WHERE {test}")
}

fn outermost_first(stack: Vec<String>) -> Vec<String> {
    stack.into_iter().rev().collect()
}

#[test]
fn every_argument_gives_the_sums_of_the_samples() {
    let scratch = Scratch::new();
    let db = tangled(&scratch);
    let clock = stacks("stack", "period", "event = 'cpu-clock'");
    let whole = from_stacks(&db, &clock, outermost_first);
    assert_eq!(from_call_tree(&db, ""), whole);
    assert_eq!(from_call_tree(&db, "direction => 'callers'"), from_stacks(&db, &clock, |stack| stack));
    assert_eq!(
        from_call_tree(&db, "weight => 'samples', event => 'page-faults', inlined => false, pid => 10"),
        from_stacks(&db, &stacks("call_stack", "1", "event = 'page-faults' AND pid = 10"), outermost_first)
    );

    let innermost_call = |stack: &[String]| stack.iter().position(|name| name == "walk");
    let callees =
        |stack: Vec<String>| innermost_call(&stack).map_or(vec![], |at| outermost_first(stack[..=at].to_vec()));
    assert_eq!(from_call_tree(&db, "root => 'walk'"), from_stacks(&db, &clock, callees));
    let callers = |stack: Vec<String>| {
        let Some(at) = innermost_call(&stack) else { return vec![] };
        stack[at..=at].iter().chain(stack[at..].iter().skip_while(|name| *name == "walk")).cloned().collect()
    };
    assert_eq!(from_call_tree(&db, "root => 'walk', direction => 'callers'"), from_stacks(&db, &clock, callers));

    let all = db.count("SELECT sum(period) FROM samples WHERE event = 'cpu-clock'") as u64;
    let large: Tree = whole.clone().into_iter().filter(|(_, [_, total])| total * 100 >= 2 * all).collect();
    assert!((2..whole.len()).contains(&large.len()));
    assert_eq!(from_call_tree(&db, "min_percent => 2"), large);
}

#[test]
fn the_parents_of_a_stacks_node_are_its_callers() {
    let scratch = Scratch::new();
    let db = tangled(&scratch);
    let nodes = db.query("SELECT node_id, parent_id, name FROM stack_nodes").rows;
    let by_id: HashMap<_, _> = nodes.iter().map(|node| (&node[0], node)).collect();
    assert_eq!(by_id.len(), nodes.len());
    let stacks = db.query("SELECT stack_id, array_to_string(call_stack, ';') FROM samples WHERE stack_id IS NOT NULL");
    assert!(stacks.rows.len() > 300);
    for stack in stacks.rows {
        let path = std::iter::successors(by_id.get(&stack[0]), |node| by_id.get(&node[1]));
        assert_eq!(path.map(|node| &node[2]).join(";"), stack[1]);
    }
}

#[test]
fn a_pool_keeps_a_profile_whose_time_is_measured_by_another_event() {
    let scratch = Scratch::new();
    let write = |name: &str, event: Event| {
        let mut profile = Profile::new([event]);
        profile.sample(1, 1).period(5);
        profile.write(scratch.join(name))
    };
    let db = Db::open([write("a", Event::cpu_clock()), write("b", Event::cpu_clock()), write("c", Event::cycles())]);
    let sql = "SELECT event_name, sum(self) FROM call_tree(pooled => true) GROUP BY 1 ORDER BY 1";
    assert_eq!(db.lines(sql), ["cpu-clock 10", "cycles 5"]);
}

#[test]
fn a_flat_tree_counts_each_function_once_in_a_stack() {
    let scratch = Scratch::new();
    let db = tangled(&scratch);
    let sums = "SELECT name, sum(CASE WHEN name = stack[1] THEN period ELSE 0 END), sum(period)
                FROM (SELECT *, unnest(array_distinct(coalesce(stack, ['[unknown]']))) AS name FROM samples WHERE event_role = 'time')
                WHERE name <> '[unknown]' GROUP BY 1";
    let flat =
        db.sorted_lines("SELECT name, self, total FROM call_tree(direction => 'flat') WHERE name <> '[unknown]'");
    assert!(flat.len() > 5 && flat == db.sorted_lines(sums), "{flat:?}");
}

#[test]
fn under_gives_a_path_and_what_is_large_beneath_it() {
    let scratch = Scratch::new();
    let db = tangled(&scratch);
    for direction in ["callees", "callers"] {
        let whole = from_call_tree(&db, &format!("direction => '{direction}'"));
        for (path, [_, total]) in whole.iter().filter(|(path, _)| path.len() == 2).take(4) {
            let under = path.iter().map(|name| format!("'{name}'")).join(", ");
            let is_kept = |other: &Vec<String>, weight: u64| {
                path.starts_with(other) || other.starts_with(path) && 10 * weight >= *total
            };
            let totals = |tree: &Tree| Vec::from_iter(tree.iter().map(|(path, [_, total])| (path.clone(), *total)));
            let part =
                from_call_tree(&db, &format!("direction => '{direction}', under => [{under}], min_percent => 10"));
            assert_eq!(
                totals(&part),
                totals(&whole).into_iter().filter(|(other, weight)| is_kept(other, *weight)).collect_vec()
            );
        }
    }
}

#[test]
#[ignore = "needs root"]
fn waits_and_work_of_one_function_are_one_node_of_wall_clock_time() {
    let scratch = Scratch::new();
    let source = "#include <pthread.h>
        #include <unistd.h>
        volatile long sink;
        void *both(void *unused) { usleep(50000); for (long i = 0; i < 50000000; i++) sink += i; return 0; }
        int main(void) { pthread_t thread; pthread_create(&thread, 0, both, 0); return pthread_join(thread, 0); }";
    let app = Program::c(&scratch, "app", source, &["-O0", "-fno-omit-frame-pointer", "-pthread"]);
    crate::perfql().dir(&scratch).words("record --off-cpu -g --").arg(&app.path).succeeds();
    let sql = "SELECT self > 0, total - self >= 50e6 FROM call_tree(weight => 'wall') WHERE name = 'both'";
    assert_eq!(Db::open([scratch.join("perf.data")]).lines(sql), ["true true"]);
}
