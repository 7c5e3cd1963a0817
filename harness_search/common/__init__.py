"""What every other part uses: errors, JSON, hashes and statistics."""
