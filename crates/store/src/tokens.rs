//! Tokens, by their hashes. A revoked one stays, so that its name in a history keeps its meaning.

use lathe_domain::{
    Timestamp,
    access::{Principal, Role},
};

use crate::{
    Db, Result,
    value::{Columns, params},
};

#[derive(Clone, Debug)]
pub struct Token {
    pub principal: Principal,
    pub created_at: Timestamp,
    pub revoked_at: Option<Timestamp>,
    pub expires_at: Option<Timestamp>,
}

const TOKEN: &str = "name, project, role, created_at, revoked_at, expires_at";
const IN_FORCE: &str = "revoked_at IS NULL AND (expires_at IS NULL OR expires_at > {now})";

fn read(row: &mut Columns) -> Result<Token> {
    let principal = Principal { name: row.get()?, project: row.get()?, role: row.get()? };
    Ok(Token { principal, created_at: row.get()?, revoked_at: row.get()?, expires_at: row.get()? })
}

impl Db {
    /// `None` if the name is taken.
    pub async fn add_token(
        &mut self,
        name: &str,
        role: Role,
        hash: &str,
        expires_at: Option<Timestamp>,
    ) -> Result<Option<Token>> {
        let sql = format!(
            "INSERT INTO tokens (project, name, role, hash, expires_at, created_at)
             VALUES (:project, ?, ?, ?, ?, {{now}}) ON CONFLICT DO NOTHING RETURNING {TOKEN}"
        );
        self.first(&sql, params![name, role, hash, expires_at], read).await
    }

    pub async fn revoke_token(&mut self, name: &str) -> Result<Option<Token>> {
        let sql = format!(
            "UPDATE tokens SET revoked_at = coalesce(revoked_at, {{now}})
             WHERE project = :project AND name = ? RETURNING {TOKEN}"
        );
        self.first(&sql, params![name], read).await
    }

    pub async fn token(&mut self, name: &str) -> Result<Option<Token>> {
        let sql = format!("SELECT {TOKEN} FROM tokens WHERE project = :project AND name = ?");
        self.first(&sql, params![name], read).await
    }

    pub async fn is_in_force(&mut self, name: &str) -> Result<bool> {
        let sql = format!(
            "SELECT count(*) FROM tokens WHERE project = :project AND name = ? AND {IN_FORCE}"
        );
        self.one(&sql, params![name], Columns::get).await
    }

    /// Oldest first.
    pub async fn tokens(&mut self) -> Result<Vec<Token>> {
        let sql = format!(
            "SELECT {TOKEN} FROM tokens WHERE project = :project ORDER BY created_at, name"
        );
        self.all(&sql, params![], read).await
    }

    /// Every project's that are in force, by their hashes.
    pub async fn bearers(&mut self) -> Result<Vec<(String, Principal)>> {
        let sql = format!(
            "SELECT hash, {TOKEN} FROM tokens WHERE project = COALESCE(:any_project, project)
            AND {IN_FORCE}"
        );
        self.all(&sql, params![], |row| Ok((row.get()?, read(row)?.principal))).await
    }

    pub async fn bearer(&mut self, hash: &str) -> Result<Option<Principal>> {
        let sql = format!(
            "SELECT {TOKEN} FROM tokens WHERE project = COALESCE(:any_project, project)
            AND hash = ? AND {IN_FORCE}"
        );
        Ok(self.first(&sql, params![hash], read).await?.map(|token| token.principal))
    }
}
