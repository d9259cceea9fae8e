"""The tables of DBOS, as any process reaches them without launching DBOS."""
