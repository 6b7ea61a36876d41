//! What `top` remembers between frames.

use std::collections::{HashMap, VecDeque};

use ratatui::widgets::TableState;
use redbaton::{Error, Result, Status};

use super::census::{Census, Order};

/// Readings enough for a plot across half of a very wide screen.
const REMEMBERED: usize = 200;

#[derive(Default)]
pub(super) struct Model {
    /// `None` before the first reading.
    pub census: Option<Census>,
    /// Why the census is out of date.
    pub failure: Option<Error>,
    pub order: Order,
    pub list: TableState,
    pub holders: History,
    pub waiters: History,
    pub waiters_by_name: HashMap<Vec<u8>, History>,
    pub queue: Option<Queue>,
}

/// The lock that the user has opened.
pub(super) struct Queue {
    pub name: Vec<u8>,
    /// `None` before the first reading.
    pub status: Option<Result<Option<Status>>>,
    pub list: TableState,
}

/// Newest first.
#[derive(Default)]
pub(super) struct History(pub VecDeque<u64>);

impl History {
    fn push(&mut self, value: u64) {
        self.0.truncate(REMEMBERED - 1);
        self.0.push_front(value);
    }
}

impl Model {
    pub(super) fn leaders(&self) -> &[Status] {
        self.census.as_ref().map_or(&[], |census| &census.leaders)
    }

    pub(super) fn record(&mut self, census: Result<Census>) {
        self.failure = census.as_ref().err().cloned();
        let Ok(census) = census else { return };
        self.holders.push(census.holders);
        self.waiters.push(census.waiters);
        let mut earlier = std::mem::take(&mut self.waiters_by_name);
        for status in &census.leaders {
            let mut history = earlier.remove(&status.name).unwrap_or_default();
            history.push(status.waiter_count.into());
            self.waiters_by_name.insert(status.name.clone(), history);
        }

        // The cursor follows its lock, so that Enter opens what the user was looking at.
        let selected = self.selected();
        self.census = Some(census);
        self.sort();
        let row = self.leaders().iter().position(|status| Some(&status.name) == selected.as_ref());
        self.list.select(row.or(self.list.selected()));
    }

    pub(super) fn record_queue(&mut self, status: Result<Option<Status>>) {
        if let Some(queue) = &mut self.queue {
            queue.status = Some(status);
        }
    }

    pub(super) fn change_order(&mut self) {
        self.order = match self.order {
            Order::MostContended => Order::LongestHeld,
            Order::LongestHeld => Order::MostContended,
        };
        self.sort();
        self.list = TableState::new();
    }

    /// There is no cursor until the first move, so an unattended screen shows the top of the list.
    pub(super) fn scroll(&mut self, rows: isize) {
        let list = self.queue.as_mut().map_or(&mut self.list, |queue| &mut queue.list);
        list.select(Some(list.selected().map_or(0, |row| row.saturating_add_signed(rows))));
    }

    /// Returns the name whose queue is now wanted.
    pub(super) fn open_queue(&mut self) -> Option<Vec<u8>> {
        let first = || Some(self.leaders().first()?.name.clone());
        let name = self.selected().or_else(first).filter(|_| self.queue.is_none())?;
        self.queue = Some(Queue { name: name.clone(), status: None, list: TableState::new() });
        Some(name)
    }

    fn selected(&self) -> Option<Vec<u8>> {
        Some(self.leaders().get(self.list.selected()?)?.name.clone())
    }

    fn sort(&mut self) {
        if let Some(census) = &mut self.census {
            census.leaders.sort_by(|a, b| self.order.compare(a, b));
        }
    }
}
