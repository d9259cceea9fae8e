"""A workflow's runs as jobs. A run is one job, which stops to wait and is put back on its queue to go on."""
