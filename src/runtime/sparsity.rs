//! The entries of a sparse Jacobian, and the colouring that lets many of them share a pass.
//!
//! Both routines may be given any ints, and ignore those that make no sense.

use itertools::Itertools;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{Array, Interrupter, Kind};
use crate::diagnostic::Result;

/// A set of up to this many columns is listed once, however many others it is part of.
const SMALL: usize = 32;

/// A reverse pass costs about this many forward ones.
const REVERSE_COST: usize = 2;

/// The rows and the columns of the entries, as the two rows of a matrix, from each result's set of columns.
/// A set is 0 if it is empty, `-1 - k` for the column `k`, and otherwise the position in `links` just past the
/// two earlier sets that it unites.
pub fn entries(sets: &Array, links: &Array, interrupter: &Interrupter) -> Result<Array> {
    let (sets, links) = (sets.row_major()?, links.row_major()?);
    let mut unions = Unions::new(ints(&links));
    let (mut rows, mut columns) = (vec![], vec![]);
    for (&set, row) in ints(&sets).iter().zip(0..) {
        interrupter.poll()?;
        columns.extend(unions.columns(set, row));
        rows.resize(columns.len(), row);
    }
    Array::from_slice(Kind::Int, &[2, columns.len()], &[rows, columns].concat())
}

fn ints(array: &Array) -> &[i64] {
    array.elements().expect("it is row-major")
}

struct Unions<'a> {
    parts: &'a [[i64; 2]],
    /// The columns of each union that has few, as a range of `listed`.
    small: Vec<Option<(usize, usize)>>,
    listed: Vec<i64>,
    /// The last row that has been through each union.
    visited: Vec<i64>,
    /// The columns of the large sets that some row has.
    whole: FxHashMap<i64, Vec<i64>>,
}

impl<'a> Unions<'a> {
    fn new(links: &'a [i64]) -> Unions<'a> {
        let parts = links.as_chunks().0;
        let mut unions = Unions {
            parts,
            small: vec![],
            listed: vec![],
            visited: vec![-1; parts.len()],
            whole: FxHashMap::default(),
        };
        parts.iter().for_each(|&parts| unions.list(parts));
        unions
    }

    fn union(&self, set: i64) -> Option<usize> {
        usize::try_from(set / 2 - 1).ok().filter(|&union| union < self.small.len())
    }

    fn small(&self, set: i64) -> Option<SmallVec<[i64; SMALL]>> {
        let Some(union) = self.union(set) else {
            return Some((set < 0).then_some(!set).into_iter().collect());
        };
        self.small[union].map(|(start, end)| self.listed[start..end].into())
    }

    fn list(&mut self, parts: [i64; 2]) {
        let both = self.small(parts[0]).zip(self.small(parts[1]));
        let range = both.and_then(|(a, b)| {
            let merged: SmallVec<[i64; 2 * SMALL]> = a.iter().merge(&b).dedup().copied().collect();
            let same = [a, b]
                .iter()
                .zip(parts)
                .find_map(|(own, set)| self.union(set).filter(|_| own.len() == merged.len()));
            same.map(|union| self.small[union]).unwrap_or_else(|| {
                self.listed.extend(merged.iter().filter(|_| merged.len() <= SMALL));
                (merged.len() <= SMALL).then(|| (self.listed.len() - merged.len(), self.listed.len()))
            })
        });
        self.small.push(range);
    }

    fn columns(&mut self, set: i64, row: i64) -> Vec<i64> {
        let (mut pending, mut columns) = (vec![set], vec![]);
        while let Some(part) = pending.pop() {
            match (self.small(part), self.whole.get(&part), self.union(part)) {
                (Some(few), ..) => columns.extend(few),
                (_, _, Some(union)) if self.visited[union] == row => {}
                (_, known, Some(union)) => {
                    self.visited[union] = row;
                    if let Some(known) = known {
                        columns.extend(known)
                    } else {
                        pending.extend(self.parts[union])
                    }
                }
                _ => {}
            }
        }
        columns.sort_unstable();
        columns.dedup();
        self.whole.extend((columns.len() > SMALL).then(|| (set, columns.clone())));
        columns
    }
}

/// A colour for each row and then for each column of a matrix of this `shape`, or -1. The fullest rows have
/// colours, and two of one colour share no column. Two columns of one colour share none of the other rows.
pub fn colours(entries: &Array, shape: &Array, interrupter: &Interrupter) -> Result<Array> {
    let (entries, shape) = (entries.row_major()?, shape.row_major()?);
    let [height, width] =
        [0, 1].map(|axis| ints(&shape).get(axis).map_or(0, |&extent| extent.max(0) as usize));
    let mut result = Array::zeros(Kind::Int, &[height.saturating_add(width)])?;
    let (rows, columns) = ints(&entries).split_at(entries.size() / 2);
    let pairs = rows.iter().zip(columns).map(|(&row, &column)| (row as usize, column as usize));
    let pairs: Vec<(usize, usize)> = pairs.filter(|&(row, column)| row < height && column < width).collect();
    let is_full = fullest_rows(&Lists::of(height, pairs.iter().copied()), width);
    let (full, rest): (Vec<_>, Vec<_>) = pairs.into_iter().partition(|&(row, _)| is_full[row]);
    let (of_rows, of_columns) = result.elements_mut()?.split_at_mut(height);
    colour(of_rows, width, &full, interrupter)?;
    colour(
        of_columns,
        height,
        &rest.into_iter().map(|(row, column)| (column, row)).collect_vec(),
        interrupter,
    )?;
    Ok(result)
}

/// A list of numbers for each of some keys.
struct Lists {
    starts: Vec<usize>,
    items: Vec<usize>,
}

impl Lists {
    fn of(keys: usize, pairs: impl Iterator<Item = (usize, usize)> + Clone) -> Lists {
        let mut starts = vec![0; keys + 2];
        pairs.clone().for_each(|(key, _)| starts[key + 2] += 1);
        (2..starts.len()).for_each(|key| starts[key] += starts[key - 1]);
        let mut items = vec![0; starts[keys + 1]];
        for (key, item) in pairs {
            items[starts[key + 1]] = item;
            starts[key + 1] += 1;
        }
        starts.pop();
        Lists { starts, items }
    }

    fn get(&self, key: usize) -> &[usize] {
        &self.items[self.starts[key]..self.starts[key + 1]]
    }
}

/// The rows to leave to reverse mode. Forward mode needs at least as many passes as its fullest row has
/// entries, and reverse mode as many as its fullest column, so this takes the split with the least of both.
fn fullest_rows(rows: &Lists, width: usize) -> Vec<bool> {
    let height = rows.starts.len() - 1;
    let order = (0..height).sorted_by_key(|&row| std::cmp::Reverse(rows.get(row).len())).collect_vec();
    let (mut counts, mut fullest, mut costs) = (vec![0; width], 0, vec![]);
    for &row in &order {
        costs.push(REVERSE_COST * fullest + rows.get(row).len());
        for &column in rows.get(row) {
            counts[column] += 1;
            fullest = fullest.max(counts[column]);
        }
    }
    costs.push(REVERSE_COST * fullest);
    let mut is_full = vec![false; height];
    order[..costs.iter().position_min().unwrap_or(0)].iter().for_each(|&row| is_full[row] = true);
    is_full
}

/// Gives each item that is in some group the least colour that no earlier item of its groups has.
fn colour(
    colours: &mut [i64],
    groups: usize,
    memberships: &[(usize, usize)],
    interrupter: &Interrupter,
) -> Result<()> {
    let groups_of = Lists::of(colours.len(), memberships.iter().copied());
    let members = Lists::of(groups, memberships.iter().map(|&(item, group)| (group, item)));
    let mut forbidden_to: Vec<usize> = vec![];
    colours.fill(-1);
    for item in (0..colours.len()).filter(|&item| !groups_of.get(item).is_empty()) {
        interrupter.poll()?;
        for &other in groups_of.get(item).iter().flat_map(|&group| members.get(group)) {
            usize::try_from(colours[other]).into_iter().for_each(|taken| forbidden_to[taken] = item);
        }
        let free = forbidden_to.iter().position(|&last| last != item).unwrap_or(forbidden_to.len());
        forbidden_to.resize(forbidden_to.len().max(free + 1), usize::MAX);
        colours[item] = free as i64;
    }
    Ok(())
}
