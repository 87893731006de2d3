"""The Helm chart on a real API server, with a stand-in for the kubelet. No container is run."""
