"""What is imaged: its units, regions and display windows."""
