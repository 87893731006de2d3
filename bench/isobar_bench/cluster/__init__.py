"""Jobs on a nimbus and supervisors: migration, recovery, and a soak test."""
