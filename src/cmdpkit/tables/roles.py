from cmdpkit.tables.common.roles import candidates as candidates
