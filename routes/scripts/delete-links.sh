# Deletes the spare links at once.
ip link delete group 7
