"""Loads that no router can get below, with any trees and any choice of replicas."""
