//! Labels of requests and of datasets' rows.

use lathe_domain::{
    Timestamp,
    access::Project,
    route::{label::Label, record::Record},
};
use uuid::Uuid;

use crate::{
    Db, Result, route_log,
    value::{Columns, Param, json, params},
};

#[derive(Clone, Copy)]
pub enum Topic<'a> {
    Route(&'a str),
    /// The rows of the jobs with this name.
    Rows(&'a str),
}

#[derive(Clone, Debug)]
pub struct StoredLabel {
    pub at: Timestamp,
    pub actor: Option<String>,
    pub label: Label,
}

impl From<Topic<'_>> for Param {
    /// No route's name has a space.
    fn from(topic: Topic) -> Self {
        match topic {
            Topic::Route(name) => name.into(),
            Topic::Rows(name) => format!("rows of {name}").into(),
        }
    }
}

impl Db {
    pub async fn add_label(&mut self, topic: Topic<'_>, label: &Label, actor: &str) -> Result<()> {
        let sql =
            "INSERT INTO labels (project, topic, id, subject, source, at, actor, pending, label)
                   VALUES (:project, ?, ?, ?, ?, {now}, ?, ?, ?) ON CONFLICT DO NOTHING";
        let is_pending = matches!(topic, Topic::Route(_));
        self.execute(
            sql,
            params![topic, label.id, label.subject, label.source, actor, is_pending, json(label)?],
        )
        .await
        .map(drop)
    }

    /// By subject, and the oldest of each first.
    pub async fn labels(&mut self, topic: Topic<'_>) -> Result<Vec<Label>> {
        let sql =
            "SELECT label FROM labels WHERE project = :project AND topic = ? ORDER BY subject, seq";
        self.all(sql, params![topic], Columns::json).await
    }

    /// The oldest first.
    pub async fn labels_of(
        &mut self,
        topic: Topic<'_>,
        subjects: &[Uuid],
    ) -> Result<Vec<StoredLabel>> {
        let (marks, subjects) = crate::db::list(subjects);
        let sql = format!(
            "SELECT at, actor, label FROM labels WHERE project = :project AND topic = ?
             AND subject IN ({marks}) ORDER BY seq + 0"
        );
        let params = [topic.into()].into_iter().chain(subjects).collect();
        self.all(&sql, params, |row| {
            Ok(StoredLabel { at: row.get()?, actor: row.get()?, label: row.json()? })
        })
        .await
    }

    /// The routes that have a pending label whose record has come.
    pub async fn routes_with_news(&mut self) -> Result<Vec<(Project, String)>> {
        let sql = "SELECT DISTINCT project, topic FROM labels
            WHERE project = COALESCE(:any_project, project) AND pending = 1
            AND EXISTS (SELECT 1 FROM route_requests WHERE project = COALESCE(:any_project, project)
                AND project = labels.project AND name = labels.topic AND id = labels.subject)";
        self.all(sql, params![], |row| Ok((row.get()?, row.get()?))).await
    }

    /// Takes the first such labels of a route, in their order of arrival. They are then no longer pending.
    pub async fn take_news(&mut self, name: &str, limit: u32) -> Result<Vec<(Label, Record)>> {
        let sql = "SELECT label, record, text FROM labels JOIN route_requests ON route_requests.id = subject
                   AND route_requests.project = :project AND name = topic
                   WHERE labels.project = :project AND topic = ? AND pending = 1
                   ORDER BY labels.seq LIMIT ?";
        let news: Vec<(Label, _)> = self
            .all(sql, params![name, limit], |row| Ok((row.json()?, route_log::read(row)?)))
            .await?;
        let (marks, ids) = crate::db::list(&Vec::from_iter(news.iter().map(|(label, _)| label.id)));
        self.execute(
            &format!("UPDATE labels SET pending = 0 WHERE project = :project AND id IN ({marks})"),
            ids,
        )
        .await?;
        Ok(news)
    }

    /// Those whose record has not come by now are about no request.
    pub async fn delete_stray_labels(&mut self, before: Timestamp) -> Result<()> {
        let sql = "DELETE FROM labels
            WHERE project = COALESCE(:any_project, project) AND pending = 1 AND at < ?
            AND NOT EXISTS (SELECT 1 FROM route_requests
                WHERE project = COALESCE(:any_project, project) AND id = labels.subject)";
        self.execute(sql, params![before]).await.map(drop)
    }
}
