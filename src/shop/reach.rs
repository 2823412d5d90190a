//! What the mapping's SQL reaches, also through views, routines and triggers.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::rc::Rc;
use std::time::Instant;

use super::mapping::Mapping;
use crate::db::outline::{Outline, Write};
use crate::db::schema::{Object, ObjectKind, TableName};
use crate::db::{Connection, Fragment, Result, Syntax, catalog};
use crate::memo::Memo;

/// The database's tables, views, routines and triggers, as far as this user may see them.
pub(crate) struct Objects {
    /// By name in lower case, each with a number of its own.
    by_name: HashMap<String, Vec<(usize, Object)>>,
    syntax: Syntax,
}

/// Where a shop gets its [`Objects`]. A database of a thousand shards has thousands of them, so
/// its jobs share them, by the schemas that they cover.
#[derive(Clone, Copy)]
pub(crate) struct SharedObjects<'a> {
    pub memo: &'a ObjectsMemo,
    /// They must have been read after this.
    pub since: Instant,
}

pub(crate) type ObjectsMemo = Memo<BTreeSet<String>, Rc<Objects>>;

#[derive(Default)]
pub(super) struct Reach {
    /// The tables and views that it reads or writes, in lower case.
    pub tables: HashSet<String>,
    pub writes: Vec<Write>,
    /// The objects whose SQL this user may not read, in words.
    pub hidden: BTreeSet<String>,
    /// It builds SQL as it runs.
    pub is_dynamic: bool,
    pub has_a_commit: bool,
    pub has_a_temporary_table: bool,
}

impl Reach {
    pub fn may_overlap(&self, other: &Self) -> bool {
        !self.hidden.is_empty() || !other.hidden.is_empty() || self.visibly_overlaps(other)
    }

    /// It goes by the SQL that this user may read. SQL that is built at run time may reach any
    /// table.
    pub fn visibly_overlaps(&self, other: &Self) -> bool {
        self.is_dynamic || other.is_dynamic || !self.tables.is_disjoint(&other.tables)
    }
}

impl Objects {
    pub(super) async fn find(
        connection: &mut Connection,
        mapping: &Mapping,
        shared: SharedObjects<'_>,
    ) -> Result<Rc<Self>> {
        let statements = mapping.on_close.iter().chain(&mapping.on_close_locks);
        let named = statements.flat_map(|sql| sql.outline().references());
        let mapped = mapping.stock.iter().map(|stock| &stock.table).chain([&mapping.orders.table]);
        let names = named.map(|reference| reference.table).chain(mapped.cloned());
        let schemas = BTreeSet::from_iter(names.filter_map(|name| name.schema));
        let read = Self::read(connection, &schemas, mapping.orders.unpaid.syntax);
        shared.memo.get(schemas.clone(), shared.since, read).await
    }

    async fn read(
        connection: &mut Connection,
        schemas: &BTreeSet<String>,
        syntax: Syntax,
    ) -> Result<Rc<Self>> {
        let schemas = Vec::from_iter(schemas.iter().map(String::as_str));
        let mut by_name = HashMap::<_, Vec<_>>::new();
        for (number, object) in
            catalog::objects(connection, &schemas).await?.into_iter().enumerate()
        {
            by_name.entry(object.name.to_lowercase()).or_default().push((number, object));
        }
        Ok(Self { by_name, syntax }.into())
    }

    pub(super) fn names_a_routine(&self, sql: &Fragment) -> bool {
        let references = sql.outline().references();
        let mut named = references.iter().flat_map(|reference| self.named(&reference.table));
        named.any(|(_, object)| object.kind == ObjectKind::Routine)
    }

    /// What these pieces of SQL reach, together with the triggers of an UPDATE of `updated`.
    pub(super) fn reach<'a>(
        &self,
        fragments: impl IntoIterator<Item = &'a Fragment>,
        updated: impl IntoIterator<Item = &'a TableName>,
    ) -> Reach {
        let mut walk = Walk::new(self, fragments);
        for table in updated {
            walk.name(table);
            walk.write(Write::update(table.clone()));
        }
        walk.finish()
    }

    /// What these pieces of SQL reach, together with a SELECT from `read`.
    pub(super) fn reach_of_reading<'a>(
        &self,
        fragments: impl IntoIterator<Item = &'a Fragment>,
        read: Vec<&TableName>,
    ) -> Reach {
        let mut walk = Walk::new(self, fragments);
        read.into_iter().for_each(|table| walk.name(table));
        walk.finish()
    }

    fn named(&self, name: &TableName) -> &[(usize, Object)] {
        self.by_name.get(&name.table.to_lowercase()).map_or(&[], Vec::as_slice)
    }
}

struct Walk<'a> {
    objects: &'a Objects,
    /// The SQL that is still to be read.
    bodies: Vec<String>,
    /// The numbers of the objects whose SQL has been queued.
    seen: HashSet<usize>,
    written_views: HashSet<usize>,
    reach: Reach,
}

impl<'a> Walk<'a> {
    fn new<'f>(objects: &'a Objects, fragments: impl IntoIterator<Item = &'f Fragment>) -> Self {
        Self {
            objects,
            bodies: fragments.into_iter().map(Fragment::text).collect(),
            seen: HashSet::new(),
            written_views: HashSet::new(),
            reach: Reach::default(),
        }
    }

    fn finish(mut self) -> Reach {
        while let Some(body) = self.bodies.pop() {
            let outline = Outline::of(&body, self.objects.syntax);
            self.reach.is_dynamic |= outline.is_dynamic();
            self.reach.has_a_temporary_table |= outline.has_a_temporary_table();
            self.reach.has_a_commit |= outline.has_a_commit();
            outline.references().iter().for_each(|reference| self.name(&reference.table));
            outline.writes().into_iter().for_each(|write| self.write(write));
        }
        self.reach
    }

    fn name(&mut self, name: &TableName) {
        for &(number, ref object) in self.objects.named(name) {
            if matches!(object.kind, ObjectKind::Table | ObjectKind::View) {
                self.reach.tables.insert(object.name.to_lowercase());
            }
            if matches!(object.kind, ObjectKind::View | ObjectKind::Routine) {
                self.enter(number, object);
            }
        }
    }

    fn write(&mut self, write: Write) {
        let mut exists = false;
        for &(number, ref object) in self.objects.named(&write.table) {
            exists |= object.kind == ObjectKind::Table;
            match (object.kind, &object.body) {
                (ObjectKind::Trigger, _)
                    if write.events.iter().any(|e| object.events.contains(e)) =>
                {
                    self.enter(number, object)
                }
                // A write through a view reaches the tables behind it.
                (ObjectKind::View, Some(body)) if self.written_views.insert(number) => {
                    for behind in Outline::of(body, self.objects.syntax).references() {
                        self.write(Write { table: behind.table, ..write.clone() });
                    }
                }
                _ => {}
            }
        }
        self.reach.writes.extend(exists.then_some(write));
    }

    fn enter(&mut self, number: usize, Object { kind, name, body, .. }: &Object) {
        if !self.seen.insert(number) {
            return;
        }
        self.bodies.extend(body.clone());
        self.reach.hidden.extend(body.is_none().then(|| match kind {
            ObjectKind::Trigger => format!("the triggers of {name} (the right is TRIGGER)"),
            ObjectKind::Routine => format!("the routine {name}"),
            ObjectKind::Table | ObjectKind::View => {
                format!("the view {name} (the right is SHOW VIEW)")
            }
        }));
    }
}
