//! `/audit`: the records and figures of the Activity view.

use axum::extract::Query;

use super::answer::{Answer, answer};
use super::state::Shared;
use super::tail::{Filter, Report};

pub async fn query(admin: Shared, Query(filter): Query<Filter>) -> Answer<Report> {
    answer(admin, move |admin| {
        let mut tail = admin.log.lock();
        tail.catch_up(&admin.guard)?;
        Ok(tail.report(&filter, jiff::Timestamp::now().as_millisecond()))
    })
    .await
}
