"""Jobs from a paced generator to a blackhole, and how they are run on small machines."""
