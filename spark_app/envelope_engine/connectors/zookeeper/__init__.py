"""Small tables in ZooKeeper."""
