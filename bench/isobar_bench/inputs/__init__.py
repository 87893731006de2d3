"""What the engines are given: data files, load traces, SQL scripts, topologies and bolts."""
