commands = reports
