//! Registered models. Each is kept with the bytes that its admin gave, which are read back as such.

use lathe_domain::{access::Project, model::registration::Registration};

use crate::{
    Db, Result,
    value::{Columns, json, params},
};

fn read(row: &mut Columns) -> Result<(Registration, Vec<u8>)> {
    Ok((row.json()?, row.get()?))
}

impl Db {
    pub async fn register(&mut self, registration: &Registration, given: &[u8]) -> Result<()> {
        let sql = "INSERT INTO registrations (project, name, registration, given)
             VALUES (:project, ?, ?, ?) ON CONFLICT (project, name) DO UPDATE
             SET registration = excluded.registration, given = excluded.given";
        let params = params![registration.name.as_str(), json(registration)?, given];
        self.execute(sql, params).await.map(drop)
    }

    pub async fn registration(&mut self, name: &str) -> Result<Option<(Registration, Vec<u8>)>> {
        let sql =
            "SELECT registration, given FROM registrations WHERE project = :project AND name = ?";
        self.first(sql, params![name], read).await
    }

    pub async fn registrations(&mut self) -> Result<Vec<(Registration, Vec<u8>)>> {
        let sql =
            "SELECT registration, given FROM registrations WHERE project = :project ORDER BY name";
        self.all(sql, params![], read).await
    }

    /// The project's own of this name, or else a shared one.
    pub async fn available_model(&mut self, name: &str) -> Result<Option<Registration>> {
        if let Some((own, _)) = self.registration(name).await? {
            return Ok(Some(own));
        }
        let own = self.project.replace(Project::default());
        let found = self.registration(name).await;
        self.project = own;
        Ok(found?.map(|it| it.0).filter(|it| it.is_shared))
    }

    /// The project's own, and the shared ones of other names.
    pub async fn available_models(&mut self) -> Result<Vec<(Registration, Vec<u8>)>> {
        let mut models = self.registrations().await?;
        let own = self.project.replace(Project::default());
        let defaults = self.registrations().await;
        self.project = own;
        models.extend(defaults?.into_iter().filter(|it| it.0.is_shared));
        models.sort_by(|a, b| a.0.name.cmp(&b.0.name));
        models.dedup_by(|later, first| later.0.name == first.0.name);
        Ok(models)
    }

    pub async fn unregister(&mut self, name: &str) -> Result<()> {
        let sql = "DELETE FROM registrations WHERE project = :project AND name = ?";
        self.execute(sql, params![name]).await.map(drop)
    }
}
