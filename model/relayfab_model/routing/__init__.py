"""From a batch and a topology to trees and link loads."""
