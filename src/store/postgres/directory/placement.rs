//! What decides where a channel belongs: its load, its affinity for other channels, and an operator's choice.

use super::{Directory, Run};
use crate::model::ChannelId;
use crate::store::Result;

impl Directory {
    /// Channels that `owner` no longer has are left alone.
    pub async fn report_loads(&self, owner: Run, loads: &[(ChannelId, u64)]) -> Result<()> {
        let (ids, loads) = super::columns(loads);
        let sql = "INSERT INTO cosnotify_placement (id, load)
            SELECT id, load FROM unnest($2::bigint[], $3::bigint[]) AS given (id, load)
                JOIN cosnotify_channels USING (id) WHERE owner = $1
            ON CONFLICT (id) DO UPDATE SET load = excluded.load";
        self.affects(sql, &[&owner.0, &ids, &loads]).await.map(drop)
    }

    /// Notes that a channel holds filters of `homes`. With `only`, they replace those noted before.
    pub async fn set_affinity(&self, channel: ChannelId, homes: &[ChannelId], only: bool) -> Result<()> {
        let homes: Vec<_> = homes.iter().map(|&home| i64::from(home)).collect();
        let sql = "INSERT INTO cosnotify_placement AS known (id, affinity) VALUES ($1, $2)
            ON CONFLICT (id) DO UPDATE SET affinity = CASE WHEN $3 THEN excluded.affinity
                ELSE ARRAY (SELECT DISTINCT unnest(known.affinity || excluded.affinity) ORDER BY 1) END";
        self.affects(sql, &[&i64::from(channel), &homes, &only]).await.map(drop)
    }

    pub async fn pin(&self, channel: ChannelId, node: Option<&str>) -> Result<()> {
        let sql = "INSERT INTO cosnotify_placement (id, pinned_to) VALUES ($1, $2)
            ON CONFLICT (id) DO UPDATE SET pinned_to = excluded.pinned_to";
        self.affects(sql, &[&i64::from(channel), &node]).await.map(drop)
    }
}
