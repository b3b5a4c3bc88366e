export const crons: string = `
SELECT;
`;
